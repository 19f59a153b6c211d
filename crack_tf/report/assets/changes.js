// The comparison page: a table of changes, and a viewer with a before-and-after slider.
"use strict";

const DATA = JSON.parse(getElement("change-data").textContent);

/** The badge style of each value of `change`, in the table's order. */
const CHANGE_STYLES = {
  new: "danger",
  grown: "danger",
  widened: "danger",
  not_found: "caution",
  not_comparable: "caution",
  unchanged: "",
};
/** The color and the legend text of each state of a centerline. */
const STRETCH_STYLES = {
  compared: ["#3d7bff", "in both surveys"],
  uncompared: ["#ffe600", "not compared"],
  widened: ["#e100ff", "widened"],
  new: ["#ff1f1f", "new"],
  absent: ["#ff9100", "no longer visible"],
};

const formatChange = (change) => translate(change.replace("_", " "));
const createChangeBadge = ({ change }) => createBadge(formatChange(change), CHANGE_STYLES[change]);
const formatCrackReferences = (cracks) =>
  formatList(cracks.map(([photo, number]) => `${photo} #${number}`));

function formatGrowth(crack) {
  if (!crack.growth_px) return "";
  const [length, unit] = crack.growth_mm ? [crack.growth_mm, "mm"] : [crack.growth_px, "px"];
  return `+${formatLength(length, unit)}`;
}

function formatWidening(crack) {
  const widthUnit = crack.width_unit;
  const format = (width, widthError) =>
    `${formatWidthValue(width, widthUnit)} ` +
    formatWidthError({ widthError, widthUnit, isGauged: widthError === 0 });
  if (!widthUnit) return "";
  const before = format(crack.width_before, crack.width_before_error);
  return `${before} → ${format(crack.width_after, crack.width_after_error)} ${widthUnit}`;
}

/** Returns the CSS transform for a homography between pixel centers. */
function formatHomography([[a, b, c], [d, e, f], [g, h, i]]) {
  const matrix = [a, d, 0, g, b, e, 0, h, 0, 0, 1, 0, c, f, 0, i];
  return `translate(0.5px, 0.5px) matrix3d(${matrix}) translate(-0.5px, -0.5px)`;
}

function createImage({ image, size: [height, width], matrix }) {
  const style = matrix && `transform: ${formatHomography(matrix)}`;
  const onerror = () => (getElement("files-missing").hidden = false);
  return createHtml("img", { src: `./${image}`, width, height, style, alt: "", onerror });
}

/** Shows one crack at a time: the earlier photo left of the slider, and the later one right. */
class ChangeViewer {
  #dialog = getElement("viewer");
  #stage = new Stage(getElement("stage"), getElement("after-images"), getElement("stage-svg"));
  #cracks = [];
  #index = 0;

  constructor() {
    const stage = this.#stage;
    const actions = {
      "previous-crack": () => this.open(this.#cracks, this.#index - 1),
      "next-crack": () => this.open(this.#cracks, this.#index + 1),
      "zoom-out": () => stage.zoomBy(1 / 1.5),
      "zoom-in": () => stage.zoomBy(1.5),
      "fit-image": () => stage.fitImage(),
      "close-viewer": () => this.#dialog.close(),
      "show-overlay": ({ target }) => {
        stage.element.classList.toggle("overlay-hidden", !target.checked);
      },
    };
    for (const [id, action] of Object.entries(actions)) getElement(id).onclick = action;
    stage.addEventListener("viewchange", () => {
      getElement("before-images").style.cssText = stage.imageLayer.style.cssText;
    });
    getElement("slider").oninput = () => this.#updateSplit();
    document.addEventListener("keydown", (event) => this.#handleKey(event));
  }

  open(cracks, index) {
    [this.#cracks, this.#index] = [cracks, index];
    const crack = cracks[index];
    getElement("previous-crack").disabled = index === 0;
    getElement("next-crack").disabled = index === cracks.length - 1;
    getElement("viewer-position").textContent = `${index + 1} / ${cracks.length}`;
    getElement("viewer-name").textContent = crack.id;
    this.#updateSplit();
    this.#renderImages(crack);
    this.#renderOverlay(crack);
    this.#renderFacts(crack);
    if (!this.#dialog.open) this.#dialog.showModal();
    const [x, y, width, height] = crack.focus;
    this.#stage.fitImage(crack.view.size);
    this.#stage.frameRectangle({ x, y, width, height });
  }

  /** Without a counterpart there is no slider, and the crack's own photo fills the stage. */
  #updateSplit() {
    const { otherView, survey } = this.#cracks[this.#index];
    const slider = getElement("slider");
    const fullPercent = survey === "before" ? 100 : 0;
    slider.hidden = getElement("divider").hidden = !otherView;
    slider.parentElement.style.setProperty("--split", `${otherView ? slider.value : fullPercent}%`);
  }

  #renderImages(crack) {
    for (const [survey, title] of [
      ["before", "Earlier survey"],
      ["after", "Later survey"],
    ]) {
      const view = crack.survey === survey ? crack.view : crack.otherView;
      const name = view?.image ? view.name : translate("no photo");
      setChildren(getElement(`${survey}-images`), view?.image && createImage(view));
      setChildren(getElement(`${survey}-caption`), createHtml("b", {}, translate(title)), " ", name);
    }
  }

  #renderOverlay({ paths }) {
    const stretches = Object.entries(paths).map(([state, d]) => [d, ...STRETCH_STYLES[state]]);
    setChildren(
      getElement("stage-findings"),
      stretches.map(([d, color]) =>
        createSvg("path", { d, class: "band", style: `--color:${color}` }),
      ),
    );
    const keys = stretches.map(([, color, text]) =>
      createHtml("span", {}, createSwatch(color), translate(text)),
    );
    setChildren(getElement("viewer-legend"), createHtml("p", { class: "legend" }, keys));
  }

  #renderFacts(crack) {
    setChildren(getElement("viewer-verdict"), createChangeBadge(crack), translate(crack.note));
    renderFacts(getElement("viewer-facts"), [
      [translate("Crack"), formatCrackReferences([[crack.photo, crack.crack]])],
      [translate("Growth"), formatGrowth(crack)],
      [translate("Widening"), formatWidening(crack)],
      [translate("Length compared"), formatPercent(crack.compared_fraction)],
      [translate("In the earlier survey"), formatCrackReferences(crack.before_cracks)],
      [translate("Also seen in"), formatCrackReferences(crack.other_views)],
      [translate("Joined with"), formatList(crack.joined_ids)],
    ]);
  }

  #handleKey(event) {
    if (!this.#dialog.open || event.ctrlKey || event.metaKey || event.altKey) return;
    const key = event.key.toLowerCase();
    if (event.target.id === "slider" && key.startsWith("arrow")) return;
    this.#dialog.querySelector(`[data-shortcut="${CSS.escape(key)}"]`)?.click();
  }
}

function renderTiles() {
  const createTile = (value, title, style) =>
    createHtml(
      "div",
      { class: `tile ${style}` },
      createHtml("b", {}, value),
      createHtml("span", {}, title),
    );
  const growth = formatTotalLengths(DATA.totalGrowth);
  setChildren(
    getElement("tiles"),
    growth && createTile(growth, translate("new crack length"), "danger"),
    Object.entries(CHANGE_STYLES).map(([change, style]) => {
      const count = DATA.counts[change] ?? 0;
      return createTile(formatInteger(count), formatChange(change), count ? style : "");
    }),
  );
}

const viewer = new ChangeViewer();
const filters = getElement("crack-filters");
const paginator = new Paginator(getElement("crack-pages"), [100, 500, 5000], renderCrackTable);

function renderCrackTable() {
  const text = filters.elements.text.value.trim().toLowerCase();
  const change = filters.elements.change.value;
  const hasText = (crack) =>
    [crack.id, crack.photo, ...crack.joined_ids, ...crack.other_views.map(([photo]) => photo)].some(
      (value) => value.toLowerCase().includes(text),
    );
  const cracks = DATA.cracks.filter((crack) => hasText(crack) && [crack.change, ""].includes(change));
  const createPhotoCell = ({ photo, survey }) => [
    photo,
    survey === "before" && createHtml("small", {}, ` ${translate("(earlier survey)")}`),
  ];
  const columns = [
    ["Identifier", "nowrap", (crack) => crack.id],
    ["Change", "", createChangeBadge],
    ["Photo", "name", createPhotoCell],
    ["Crack", "number", (crack) => crack.crack],
    ["Growth", "number", formatGrowth],
    ["Widening", "nowrap", formatWidening],
    ["Length compared", "number", (crack) => formatPercent(crack.compared_fraction)],
    ["Note", "muted", (crack) => translate(crack.note)],
  ];
  renderTable(
    getElement("crack-table"),
    columns.map(([title, className, renderCell]) => ({
      title: translate(title),
      className,
      renderCell,
    })),
    paginator.getPage(cracks, formatCrackCount(cracks.length)),
    (crack) => createActivationAttributes(() => viewer.open(cracks, cracks.indexOf(crack))),
  );
}

filters.elements.change.append(
  ...Object.keys(DATA.counts).map((value) => createHtml("option", { value }, formatChange(value))),
);
filters.oninput = renderCrackTable;
filters.onsubmit = (event) => event.preventDefault();
renderTiles();
renderCrackTable();
