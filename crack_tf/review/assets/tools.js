// The pointer tools. Each implements the tool interface of Stage, and has a hint.
"use strict";

const ERASER_RADIUS_PX = 14;
const PREFETCH_DELAY_MS = 300;

const prefetchImage = ({ name }) => client.post("api/preview", { photo: name, points: [[0, 0]] });

const roundPoint = (point) => point.map((value) => Math.round(10 * value) / 10);

function clampToImage([x, y]) {
  const [height, width] = viewer.view.size;
  const clamp = (value, size) => Math.min(Math.max(value, -0.5), size - 0.5);
  return roundPoint([clamp(x, width), clamp(y, height)]);
}

/** Returns whether a point is inside the photo, and tells the user if it is not. */
function validatePoint(point) {
  const isInside = getDistance(clampToImage(point), point) < 0.1;
  if (!isInside) showToast(translate("That point is outside the photo."), true);
  return isInside;
}

/** The box with two opposite corners, counted from a pixel's corner like every box. */
function getBoxBetween(a, b) {
  const [xs, ys] = [0, 1].map((axis) => [a[axis], b[axis]].sort((p, q) => p - q));
  return [xs[0], ys[0], xs[1], ys[1]].map((edge) => Math.round(edge + 0.5));
}

function getBoxCorners(box) {
  const [left, top, right, bottom] = box.map((edge) => edge - 0.5);
  return [
    [left, top],
    [right, top],
    [right, bottom],
    [left, bottom],
  ];
}

const renderDraft = (...shapes) => setChildren(getElement("stage-draft"), shapes);

const createGuide = (points, className = "guide") =>
  points.length > 1 && createSvg("path", { class: className, d: `M${points.join(" ")}` });

/** A drag that previews the box from `anchor` to the pointer, and passes it to `onComplete`. */
function createBoxDrag(anchor, onComplete) {
  let box = null;
  return {
    onMove(point) {
      box = getBoxBetween(clampToImage(anchor), clampToImage(point));
      renderDraft(createSvg("path", { class: "guide filled", d: getBoxPath(box) }));
    },
    async onEnd() {
      await onComplete(box);
      renderDraft();
    },
    onCancel: () => renderDraft(),
  };
}

const isMultiSelect = (event) => event.shiftKey || event.ctrlKey || event.metaKey;

function toggleSelection(id) {
  viewer.select([...viewer.selectedIds.symmetricDifference(new Set([id]))]);
}

/** Adds to the selection each reported finding that lies wholly inside `box`. */
function selectWithinBox([left, top, right, bottom]) {
  const shapes = getElement("stage-findings").querySelectorAll("[data-id]:not(.rejected)");
  const enclosed = [...shapes].filter((shape) => {
    const { x, y, width, height } = shape.getBBox();
    return x + 1 >= left && y + 1 >= top && x + width <= right && y + height <= bottom;
  });
  viewer.select([...viewer.selectedIds, ...enclosed.map((shape) => shape.dataset.id)]);
}

const selectTool = {
  onClick(_, event) {
    const id = viewer.getFindingIdAt(event);
    if (isMultiSelect(event)) toggleSelection(id);
    else if (!event.target.closest("[data-corner]")) viewer.select([id]);
  },
  onDoubleClick: (point) => viewer.openPhotoAt(point),
  onDragStart(point, event) {
    const corner = event.target.closest("[data-corner]")?.dataset.corner;
    if (!corner) return isMultiSelect(event) ? createBoxDrag(point, selectWithinBox) : null;
    const [{ id, label, box }] = viewer.selection;
    const oppositeCorner = getBoxCorners(box)[(Number(corner) + 2) % 4];
    return createBoxDrag(oppositeCorner, (resized) =>
      submitPhotoEdit("defect", { finding: id, label, box: resized }),
    );
  },
};

/** A tool that collects clicked points until it is finished. */
class PointSequenceTool {
  points = [];
  isSubmitting = false;

  constructor(minPointCount) {
    this.minPointCount = minPointCount;
  }

  get canFinish() {
    return this.points.length >= this.minPointCount;
  }

  onClick(point) {
    if (!this.isSubmitting && validatePoint(point)) {
      this.setPoints([...this.points, clampToImage(point)]);
    }
  }

  onDoubleClick() {
    this.finish();
  }

  onHover(point) {
    if (this.points.length > 0 && !this.isSubmitting) this.render(point);
  }

  setPoints(points) {
    this.points = points;
    this.render();
    toolbox.renderOptions();
  }

  render(pointer = null) {
    renderDraft(
      this.createShapes(pointer),
      this.points.map((point) => createMarker(point)),
    );
  }

  /** Submits the points. They stay if that fails, so that no click has to be repeated. */
  async finish() {
    if (!this.canFinish || this.isSubmitting) return;
    this.isSubmitting = true;
    const outcome = await this.submit();
    this.isSubmitting = false;
    if (outcome) this.setPoints([]);
  }
}

class DrawTool extends PointSequenceTool {
  #preview = null;
  #isPreviewPending = false;

  constructor() {
    super(2);
  }

  get hint() {
    if (this.#preview)
      return translate("Max width {width}, length {length}", this.#preview.figures);
    return translate("Click along the crack. The line snaps to it.");
  }

  setPoints(points) {
    if (points.length < this.points.length) this.#preview = null;
    super.setPoints(points);
    this.#requestPreview();
  }

  /** Measures the current points. One request runs at a time, so quick clicks do not queue up. */
  async #requestPreview() {
    const { points } = this;
    if (points.length < 2 || this.#isPreviewPending || this.isSubmitting) return;
    this.#isPreviewPending = true;
    const { preview } = await client.post("api/preview", { photo: viewer.view.name, points });
    this.#isPreviewPending = false;
    if (points !== this.points) return viewer.view && this.#requestPreview();
    if (!preview) return;
    const figures = {
      width: formatWidth(preview.width, preview.unit),
      length: formatLength(preview.length, preview.unit),
    };
    this.#preview = { centerline: preview.centerline, pointCount: points.length, figures };
    super.setPoints(points);
  }

  createShapes(pointer) {
    const { centerline = [], pointCount = 1 } = this.#preview ?? {};
    const unsnapped = [...this.points.slice(pointCount - 1), pointer].filter(Boolean);
    return [createGuide(centerline, "guide snapped"), createGuide(unsnapped, "guide dashed")];
  }

  submit() {
    return submitPhotoEdit("draw", { points: this.points }, { shouldSelect: true });
  }
}

class ExcludeTool extends PointSequenceTool {
  hint = translate("Drag a rectangle, or click the corners, around what is not to be reported.");

  constructor() {
    super(3);
  }

  onDragStart(point) {
    if (this.points.length > 0) return null;
    return createBoxDrag(point, (box) => this.submit(getBoxCorners(box)));
  }

  createShapes(pointer) {
    return createGuide([...this.points, pointer, this.points[0]].filter(Boolean), "guide filled");
  }

  submit(polygon = this.points) {
    return submitPhotoEdit("exclude", { polygon });
  }
}

class ScaleTool extends PointSequenceTool {
  constructor() {
    super(2);
  }

  get hint() {
    return [
      translate("Click one end of a known distance on the concrete. Zoom in to be exact."),
      translate("Click the other end."),
      translate("How far apart are the two points?"),
    ][this.points.length];
  }

  onClick(point) {
    if (this.canFinish) this.points = [];
    super.onClick(point);
    if (this.canFinish) getElement("scale-distance").select();
  }

  onDoubleClick() {
    if (this.canFinish) getElement("scale-distance").select();
  }

  createShapes(pointer) {
    return createGuide([...this.points, pointer].filter(Boolean).slice(0, 2));
  }

  async submit() {
    const distance = getElement("scale-distance").value;
    const outcome = await submitPhotoEdit("scale", { between: this.points, distance });
    if (outcome) toolbox.activate("select");
    return outcome;
  }
}

const trimTool = {
  hint: translate("Drag over the stretch to erase. Zoom in for a finer eraser."),
  onHover(point) {
    const [cx, cy] = point;
    const r = ERASER_RADIUS_PX / viewer.stage.zoom;
    renderDraft(createSvg("circle", { class: "eraser", cx, cy, r }));
  },
  onClick(point) {
    if (validatePoint(point)) this.onDragStart(point).onEnd();
  },
  onDragStart(start) {
    const stroke = [roundPoint(start)];
    const radiusPx = Math.round((100 * ERASER_RADIUS_PX) / viewer.stage.zoom) / 100;
    return {
      onMove(point) {
        stroke.push(roundPoint(point));
        const style = `stroke-width:${2 * ERASER_RADIUS_PX}`;
        renderDraft(createSvg("path", { class: "eraser", style, d: `M${stroke.join(" ")}` }));
      },
      async onEnd() {
        await submitPhotoEdit("trim", { stroke, radius_px: radiusPx });
        renderDraft();
      },
      onCancel: () => renderDraft(),
    };
  },
};

const splitTool = {
  hint: translate("Click a crack where it should be split."),
  onClick(point, event) {
    const finding = event.target.closest(".crack:not(.rejected)")?.dataset.id;
    if (!finding) return showToast(this.hint, true);
    submitPhotoEdit("split", { finding, at: clampToImage(point) }, { shouldSelect: true });
  },
};

const boxTool = {
  hint: translate("Drag a box around the defect."),
  onDragStart(point) {
    if (!validatePoint(point)) return null;
    return createBoxDrag(point, async (box) => {
      const label = getElement("new-box-label").value;
      const outcome = await submitPhotoEdit("defect", { label, box }, { shouldSelect: true });
      if (outcome) toolbox.activate("select");
    });
  },
};

const MOSAIC_HINT = translate("Shapes are edited in a photo. Double-click the mosaic to open one.");

/** On a mosaic, stands in for each tool that changes a shape: a click continues in a photo. */
const openPhotoTool = {
  hint: translate("Click the mosaic to use this tool in the photo that shows that point."),
  async onClick(point) {
    const { activeName } = toolbox;
    if (await viewer.openPhotoAt(point)) toolbox.activate(activeName);
  },
};

/** Switches between the tools, and shows the active one's hint and controls. */
class Toolbox {
  #tools = {
    select: selectTool,
    draw: new DrawTool(),
    trim: trimTool,
    split: splitTool,
    box: boxTool,
    exclude: new ExcludeTool(),
    scale: new ScaleTool(),
  };
  #buttons = [...getElement("tools").querySelectorAll("[data-tool]")];
  activeName = "select";

  constructor() {
    for (const button of this.#buttons) {
      const { tool, key } = button.dataset;
      viewer.shortcuts[key] = button.onclick = () => this.activate(tool);
    }
    getElement("tool-options").onsubmit = (event) => {
      event.preventDefault();
      this.#activeTool.finish?.();
    };
    getElement("cancel-tool").onclick = () => this.activate("select");
    getElement("new-box-label").onchange = () => viewer.stage.element.focus();
    viewer.shortcuts.enter = () => this.#activeTool.finish?.();
    viewer.shortcuts.escape = () => this.#cancel();
    viewer.addEventListener("open", () => this.activate("select"));
  }

  get #activeTool() {
    if (viewer.view?.isSurface && this.activeName !== "select") return openPhotoTool;
    return this.#tools[this.activeName];
  }

  activate(name) {
    this.#tools[this.activeName].setPoints?.([]);
    this.activeName = name;
    viewer.stage.tool = this.#activeTool;
    viewer.dialog.dataset.activeTool = name;
    for (const button of this.#buttons) button.ariaPressed = button.dataset.tool === name;
    getElement("scale-distance").value = "";
    if (name !== "select") viewer.select([]);
    viewer.stage.element.focus();
    renderDraft();
    this.renderOptions();
  }

  /** Removes the last clicked point of a draft, and returns whether there was one. */
  removeDraftPoint() {
    const tool = this.#activeTool;
    if (!viewer.view || !tool.points?.length) return false;
    tool.setPoints(tool.points.slice(0, -1));
    return true;
  }

  renderOptions() {
    const { hint, canFinish } = this.#activeTool;
    getElement("tool-options").hidden = !hint;
    getElement("tool-hint").textContent = hint ?? "";
    getElement("new-box-label").hidden = this.activeName !== "box";
    getElement("scale-distance").hidden = !(this.activeName === "scale" && canFinish);
    getElement("finish-tool").hidden = !canFinish;
  }

  /** Cancels the innermost of the draft, the tool, the selection and the viewer. */
  #cancel() {
    if (this.#activeTool.points?.length) this.#activeTool.setPoints([]);
    else if (this.activeName !== "select") this.activate("select");
    else if (viewer.selectedIds.size > 0) viewer.select([]);
    else viewer.close();
  }
}

const toolbox = new Toolbox();

// A photo that stays open is decoded on the server, so that the first drawn line does not wait.
viewer.addEventListener("open", () => {
  const { view } = viewer;
  const isStillOpen = () => view === viewer.view && !view.isSurface;
  setTimeout(() => isStillOpen() && prefetchImage(view), PREFETCH_DELAY_MS);
});
