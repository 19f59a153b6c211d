// The full-screen viewer: one photo or mosaic with its findings.
"use strict";

const LABEL_FONT_SIZE_PX = 13;
const MAX_LABEL_COUNT = 300;
const VIEW_HASH_PREFIX = "#view=";

const isTextInput = (element) => element.matches("input:not([type=checkbox]), textarea, select");

const getDefaultSequence = (view) => (view.isSurface ? survey.surfaces : survey.photos);

/** Dispatches "open" when it shows another view, "render" after each render, and "close". */
class Viewer extends EventTarget {
  dialog = getElement("viewer");
  stage = new Stage(getElement("stage"), getElement("stage-images"), getElement("stage-svg"));
  view = null;
  /** The views that the arrow keys step through. */
  sequence = [];
  selectedIds = new Set();
  /** Handlers by KeyboardEvent.key, in lower case. */
  shortcuts = {
    arrowleft: () => this.stepView(-1),
    arrowright: () => this.stepView(1),
    arrowup: () => this.stepFinding(-1),
    arrowdown: () => this.stepFinding(1),
    "+": () => this.stage.zoomBy(1.5),
    "=": () => this.stage.zoomBy(1.5),
    "-": () => this.stage.zoomBy(1 / 1.5),
    f: () => this.stage.fitImage(),
    o: () => getElement("show-overlay").click(),
    escape: () => this.close(),
  };
  columns = [
    {
      title: translate("No."),
      className: "nowrap",
      renderCell: (finding) => [
        createFindingSwatch(finding),
        formatFindingId(finding),
        finding.remark && createHtml("span", { class: "muted", title: finding.remark }, " ✎"),
        isPartlyRejected(finding) &&
          createHtml("span", { class: "notice", title: describeRejection(finding) }, " ⚠"),
      ],
    },
    {
      title: translate("Max width"),
      className: "number",
      renderCell: (finding) =>
        finding.box ? formatClassName(finding.label) : createMaxWidthCell(finding),
    },
    {
      title: translate("Length"),
      className: "number",
      renderCell: (finding) =>
        finding.box ? formatBoxSize(finding) : formatLength(finding.length, finding.lengthUnit),
    },
    { title: "", renderCell: createLimitBadge },
  ];
  #geometry = EMPTY_GEOMETRY;
  #selectedSources = new Set();
  #isLeaving = false;

  constructor() {
    super();
    for (const button of this.dialog.querySelectorAll("[data-shortcut]")) {
      button.onclick = () => this.shortcuts[button.dataset.shortcut]();
    }
    getElement("close-viewer").onclick = () => this.close();
    getElement("show-overlay").onchange = ({ target }) =>
      this.stage.element.classList.toggle("overlay-hidden", !target.checked);
    this.stage.tool = {
      onClick: (_, event) => this.select([this.getFindingIdAt(event)]),
      onDoubleClick: (point) => this.openPhotoAt(point),
    };
    this.stage.addEventListener("viewchange", () => this.#renderLabels());
    this.dialog.oncancel = (event) => {
      event.preventDefault();
      this.close();
    };
    addEventListener("keydown", (event) => this.#handleKey(event));
    addEventListener("popstate", () => this.restoreFromUrl());
    survey.addEventListener("change", ({ detail: changedViews }) => {
      if (changedViews.includes(this.view) && this.view.isSurface) this.#followSelection();
      const shownViews = [this.view, survey.surfacesByPhotoName.get(this.view?.name)];
      if (changedViews.some((view) => shownViews.includes(view))) this.refresh();
    });
  }

  get selection() {
    return this.view.findings.filter((finding) => this.selectedIds.has(finding.id));
  }

  /** Shows a view, optionally zoomed to a finding, and adds one history entry for Back to undo. */
  async open(view, { sequence = getDefaultSequence(view), findingId = null } = {}) {
    const url = VIEW_HASH_PREFIX + encodeURIComponent(view.name);
    if (this.dialog.open) history.replaceState(history.state, "", url);
    else history.pushState({ hasPageEntry: true }, "", url);
    await this.#showView(view, sequence);
    if (findingId !== null && view === this.view) this.select([findingId], { shouldFrame: true });
  }

  /** Goes from a point of a mosaic to the same point in a photo. Resolves to whether it did. */
  async openPhotoAt(surfacePoint) {
    const surface = this.view;
    const location = surface.isSurface && surface.locatePoint(surfacePoint);
    if (!location) return false;
    const { photo, point } = location;
    const [left, top, right, bottom] = this.stage.bounds;
    const sequence = surface.photoNames.map((name) => survey.viewsByName.get(name));
    await this.open(photo, { sequence });
    const [width, height] = [(right - left) / 2, (bottom - top) / 2];
    if (width < photo.size[1] && height < photo.size[0] && photo === this.view) {
      const [x, y] = [point[0] - width / 2, point[1] - height / 2];
      this.stage.frameRectangle({ x, y, width, height });
    }
    return true;
  }

  close() {
    if (this.#isLeaving) return;
    if (history.state?.hasPageEntry) {
      this.#isLeaving = true;
      return history.back();
    }
    history.replaceState(null, "", "#");
    this.restoreFromUrl();
  }

  /** Opens the view that the URL names, or closes the viewer if it names none. */
  restoreFromUrl() {
    this.#isLeaving = false;
    const view = [...survey.viewsByName.values()].find(
      ({ name, size }) => size && location.hash === VIEW_HASH_PREFIX + encodeURIComponent(name),
    );
    if (view) return this.#showView(view, getDefaultSequence(view));
    if (!this.dialog.open) return;
    this.dialog.close();
    this.view = null;
    this.dispatchEvent(new Event("close"));
  }

  stepView(step) {
    const view = this.sequence[this.sequence.indexOf(this.view) + step];
    if (view) this.open(view, { sequence: this.sequence });
  }

  stepFinding(step) {
    const { findings } = this.view;
    const index = findings.findIndex((finding) => this.selectedIds.has(finding.id));
    const finding = index < 0 ? findings[0] : findings.at((index + step) % findings.length);
    if (finding) this.select([finding.id], { shouldFrame: true });
  }

  getFindingIdAt(event) {
    return event.target.closest("[data-id]")?.dataset.id;
  }

  select(ids, { shouldFrame = false } = {}) {
    this.selectedIds = new Set(ids.filter(Boolean));
    this.#selectedSources = new Set(this.selection.flatMap(getSourceKeys));
    this.#render();
    const shape = getElement("stage-findings").querySelector(".selected");
    if (shape && shouldFrame) this.stage.frameRectangle(shape.getBBox());
    if (this.selectedIds.size === 1) {
      this.dialog.querySelector("tr.selected")?.scrollIntoView({ block: "nearest" });
    }
  }

  /** Loads the current view's geometry, and then renders it. */
  async refresh() {
    const path = this.view.geometry;
    const geometry = await loadGeometry(path);
    if (path !== this.view?.geometry) return;
    this.#geometry = geometry;
    this.#render();
  }

  /** Keeps the same findings selected when a surface is merged again, which renumbers them. */
  #followSelection() {
    const isSelected = (finding) =>
      getSourceKeys(finding).some((key) => this.#selectedSources.has(key));
    this.selectedIds = new Set(this.view.findings.filter(isSelected).map(({ id }) => id));
  }

  async #showView(view, sequence) {
    document.activeElement?.blur(); // Commits a field that is being edited on the previous view.
    this.view = view;
    this.sequence = sequence.filter(({ size }) => size);
    this.selectedIds = new Set();
    this.#selectedSources = new Set();
    this.#geometry = EMPTY_GEOMETRY;
    if (!this.dialog.open) this.dialog.showModal();
    this.dialog.classList.toggle("surface", view.isSurface);
    this.stage.element.focus();

    // The thumbnail shows while the full image loads.
    const createImage = (path) =>
      createHtml("img", { src: getFileUrl(path), alt: "", decoding: "async" });
    const paths = [view.thumbnail, view.image].filter(Boolean);
    setChildren(getElement("stage-images"), paths.map(createImage));
    this.dispatchEvent(new Event("open"));
    this.#render();
    this.stage.fitImage(view.size);
    await this.refresh();
  }

  #handleKey(event) {
    if (!this.dialog.open || event.ctrlKey || event.metaKey || event.altKey) return;
    if (isTextInput(event.target)) {
      if (event.key !== "Escape" || event.isComposing) return;
      event.preventDefault();
      return this.stage.element.focus();
    }
    const isActivation = event.key === "Enter" && event.target.matches("button, summary, tr");
    const shortcut = this.shortcuts[event.key.toLowerCase()];
    if (!shortcut || isActivation) return;
    event.preventDefault();
    shortcut(event);
  }

  #render() {
    this.#renderHeader();
    this.#renderShapes();
    this.#renderLabels();
    this.#renderSelection();
    renderTable(getElement("viewer-findings"), this.columns, this.view.findings, (finding) => ({
      class: this.#getStateClasses(finding).join(" "),
      "data-id": finding.id,
      ...createActivationAttributes(() => this.select([finding.id], { shouldFrame: true })),
    }));
    this.dispatchEvent(new Event("render"));
  }

  #getStateClasses(finding) {
    return [
      this.selectedIds.has(finding.id) && "selected",
      finding.isRejected && "rejected",
      survey.isUncounted(finding) && "uncounted",
    ].filter(Boolean);
  }

  #renderHeader() {
    const { view, sequence } = this;
    const index = sequence.indexOf(view);
    getElement("previous-view").disabled = index <= 0;
    getElement("next-view").disabled = index === sequence.length - 1;
    setChildren(getElement("viewer-position"), `${index + 1} / ${sequence.length}`);
    setChildren(getElement("viewer-name"), view.name);
    setChildren(getElement("viewer-verdict"), createVerdict(view));
    setChildren(getElement("viewer-legend"), createLegend(view.unit));
    setOptionalChildren(getElement("viewer-remark"), view.remark, view.remark);

    const surface = survey.surfacesByPhotoName.get(view.name);
    const linkedNames = view.photoNames ?? (surface ? [surface.name] : []);
    const linkTitle = view.isSurface ? translate("Photos") : translate("Surface");
    const links = linkedNames.map((name) => this.#createLink(name));
    const linkList = [createHtml("small", {}, linkTitle), links];
    setOptionalChildren(getElement("viewer-links"), links.length, linkList);

    const remainders = (surface?.cracks ?? []).filter(
      (crack) => crack.rejectedIn === view.name && isPartlyRejected(crack),
    );
    const warnings = [
      describeProblem(view),
      view.isTooCoarse && translate("This photo is too coarse to show a crack at the limit."),
      view.isSourceMissing && translate("The original file is missing. This is the saved copy."),
      describeUnjoinedPhotos(view),
      remainders.length > 0 && [
        translate("A crack that was rejected here continues in another photo, and still counts:"),
        remainders.map((crack) => [" ", this.#createLink(surface.name, crack.id)]),
      ],
    ].filter(Boolean);
    const paragraphs = warnings.map((warning) => createHtml("p", {}, warning));
    setOptionalChildren(getElement("viewer-warnings"), warnings.length, paragraphs);

    const hasCracks = view.cracks.length > 0;
    renderFacts(getElement("viewer-facts"), [
      [translate("Scale"), formatScale(view)],
      [translate("Total length"), hasCracks && formatTotalLength(view.totalLength, view.unit)],
      [translate("Limit"), view.limitMm && `${view.limitMm} mm`],
    ]);
    renderFacts(getElement("viewer-details"), [
      [translate("Finest width"), view.finestWidth && formatWidth(view.finestWidth, view.unit)],
      [translate("Density"), hasCracks && formatDensity(view)],
      [translate("Looked for"), formatList(view.lookedFor.map(formatClassName))],
      [translate("Photographed"), view.taken?.slice(0, 16).replace("T", " ")],
      [translate("GPS position"), view.gps?.map((value) => `${value.toFixed(5)}°`).join(", ")],
    ]);
  }

  /** A button that opens another view, optionally at one of its findings. */
  #createLink(viewName, findingId = null) {
    const text = viewName.split("/").at(-1) + (findingId === null ? "" : ` · ${findingId}`);
    const onclick = () => this.open(survey.viewsByName.get(viewName), { findingId });
    return createButton(text, onclick, { title: viewName, class: "link" });
  }

  /** Links a merged finding to its views in the photos, and each of those to the merged one. */
  #createFindingLinks(finding) {
    const createNote = (text) => createHtml("small", {}, text);
    if (finding.sources) {
      return [
        finding.rejectedIn && createHtml("small", { class: "notice" }, describeRejection(finding)),
        createNote(translate("Seen in")),
        finding.sources.map(([photoName, id]) => this.#createLink(photoName, id)),
      ];
    }
    if (survey.isUncounted(finding)) {
      return [createNote(translate("It was removed in another photo, or counts through one."))];
    }
    const surface = survey.surfacesByPhotoName.get(finding.view.name);
    const merged = surface?.getMergedFindings(finding) ?? [];
    if (merged.length === 0) return [];
    return [
      createNote(translate("Counts as")),
      merged.map(({ id }) => this.#createLink(surface.name, id)),
    ];
  }

  #renderShapes() {
    // Reported findings are drawn over rejected ones, and so are hit first.
    const findings = this.view.findings.toSorted((a, b) => !a.isRejected - !b.isRejected);
    const shapes = findings.map((finding) => {
      const shape = createFindingShape(finding, this.#geometry);
      shape.classList.add(...this.#getStateClasses(finding));
      return shape;
    });
    const { ruler } = this.view;
    const [selected, ...others] = this.selection;
    const isSingleCrack = selected && !selected.box && others.length === 0;
    setChildren(getElement("stage-regions"), createRegionShapes(this.#geometry));
    setChildren(getElement("stage-findings"), shapes);
    setChildren(
      getElement("stage-markers"),
      ruler && [
        createSvg("path", { class: "guide", d: `M${ruler.between.join(" ")}` }),
        createMarker(ruler.between[0]),
        createMarker(ruler.between[1], `${ruler.distanceMm} mm`),
      ],
      isSingleCrack && createMarker(selected.anchor),
    );
  }

  #renderLabels() {
    if (!this.view) return;
    const { bounds, zoom } = this.stage;
    const isVisible = ({ box, anchor }) =>
      (box ?? anchor).slice(0, 2).every((v, axis) => v >= bounds[axis] && v <= bounds[axis + 2]);
    const findings = new Set([...this.selection, ...this.view.cracks, ...this.view.defects]);
    const visible = [...findings].filter(isVisible).slice(0, MAX_LABEL_COUNT);
    const labels = createLabels(visible, LABEL_FONT_SIZE_PX / zoom, bounds);
    setChildren(getElement("stage-labels"), labels);
  }

  #renderSelection() {
    const { selection } = this;
    const [finding] = selection;
    getElement("selection").hidden = selection.length === 0;
    getElement("selection-details").hidden = selection.length !== 1;
    if (selection.length !== 1) {
      const title = translate("{count} selected", { count: selection.length });
      return setChildren(getElement("selection-title"), title);
    }

    setChildren(
      getElement("selection-title"),
      createHtml("span", {}, createFindingSwatch(finding), formatFindingName(finding)),
      createLimitBadge(finding),
      finding.isEdited && createBadge(translate("inspector's edit"), "info"),
    );
    const measurements = finding.box
      ? [
          [translate("Size"), formatBoxSize(finding)],
          [translate("Score"), finding.score?.toFixed(2)],
        ]
      : [
          [translate("Max width"), [createMaxWidthCell(finding), formatWidthError(finding)]],
          [translate("Length"), formatLength(finding.length, finding.lengthUnit)],
          [translate("Orientation"), translate(finding.orientation)],
        ];
    const hasState = (finding.confirmedState ?? finding.suggestedState) !== null;
    renderFacts(getElement("selection-facts"), measurements);
    const state = [translate("State"), hasState && createStateCell(finding)];
    renderFacts(getElement("selection-state"), [state]);
    setOptionalChildren(getElement("selection-remark"), finding.remark, finding.remark);

    const links = this.#createFindingLinks(finding);
    setOptionalChildren(getElement("selection-link"), links.length, links);

    const bands = this.#geometry.cracks[finding.id]?.bands ?? [];
    const createBandBar = ({ band, length }) => {
      const bandName = CONFIG.bandNames[finding.lengthUnit][band];
      return createHtml("i", {
        style: `flex:${length};background:${CONFIG.bandColors[band]}`,
        title: `${bandName}: ${formatLength(length, finding.lengthUnit)}`,
      });
    };
    setOptionalChildren(getElement("selection-bands"), bands.length, bands.map(createBandBar));
  }
}

const viewer = new Viewer();
