// Pan, zoom and pointer gestures for an image with an SVG overlay whose unit is the image pixel.
"use strict";

const MAX_ZOOM = 16;
const MAX_FRAMING_ZOOM = 3;
const DRAG_THRESHOLD_PX = 5;
const DOUBLE_CLICK_MS = 400;

const getDistance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);

/**
 * Dispatches "viewchange" after each pan or zoom, and forwards other gestures to `tool`, which may
 * have these methods. Each receives the position in image pixels and the pointer event.
 *
 * - onClick, onDoubleClick (for the second click only) and onHover.
 * - onDragStart, which returns {onMove, onEnd, onCancel}, or nothing to let the drag pan.
 */
class Stage extends EventTarget {
  tool = {};
  /** Screen pixels per image pixel. */
  zoom = 1;
  #center = [0, 0];
  #imageSize = [1, 1];
  #pointers = new Map();
  #gesture = null;
  #lastClick = null;

  constructor(element, imageLayer, svgLayer) {
    super();
    Object.assign(this, { element, imageLayer, svgLayer });
    element.addEventListener("wheel", (event) => this.#handleWheel(event), { passive: false });
    element.onpointerdown = (event) => this.#handlePointerDown(event);
    element.onpointermove = (event) => this.#handlePointerMove(event);
    element.onpointerup = element.onpointercancel = (event) => this.#handlePointerEnd(event);
    new ResizeObserver(() => this.#setView(this.#center, this.zoom)).observe(element);
  }

  /** The visible [left, top, right, bottom], in image pixels. */
  get bounds() {
    const [x, y] = this.#center;
    const halfWidth = this.element.clientWidth / this.zoom / 2;
    const halfHeight = this.element.clientHeight / this.zoom / 2;
    return [x - halfWidth, y - halfHeight, x + halfWidth, y + halfHeight];
  }

  /** Shows the whole of an image of [height, width]. */
  fitImage(imageSize = this.#imageSize) {
    this.#imageSize = imageSize;
    const [height, width] = imageSize;
    Object.assign(this.imageLayer.style, { width: `${width}px`, height: `${height}px` });
    this.#setView([(width - 1) / 2, (height - 1) / 2], 0.97 * this.#getZoomToFit(width, height));
  }

  /** Zooms to a rectangle, with a margin. */
  frameRectangle({ x, y, width, height }) {
    const [imageHeight, imageWidth] = this.#imageSize;
    const imageZoom = 0.97 * this.#getZoomToFit(imageWidth, imageHeight);
    const zoom = Math.min(this.#getZoomToFit(1.3 * width, 1.3 * height), MAX_FRAMING_ZOOM);
    this.#setView([x + width / 2, y + height / 2], Math.max(zoom, imageZoom));
  }

  /** Zooms while the image pixel `pivot` keeps its position on the screen. */
  zoomBy(factor, pivot = this.#center) {
    const minZoom = this.#getZoomToFit(this.#imageSize[1], this.#imageSize[0]) / 2;
    const zoom = Math.min(Math.max(this.zoom * factor, minZoom), MAX_ZOOM);
    const ratio = this.zoom / zoom;
    this.#setView(
      this.#center.map((value, axis) => pivot[axis] + (value - pivot[axis]) * ratio),
      zoom,
    );
  }

  #panBy(screenOffset) {
    const center = this.#center.map((value, axis) => value - screenOffset[axis] / this.zoom);
    this.#setView(center, this.zoom);
  }

  #getZoomToFit(width, height) {
    return Math.min(this.element.clientWidth / width, this.element.clientHeight / height, MAX_ZOOM);
  }

  #setView(center, zoom) {
    if (!this.element.clientWidth) return; // The viewer is closed.
    this.#center = center;
    this.zoom = zoom;
    const [left, top, right, bottom] = this.bounds;
    this.svgLayer.setAttribute("viewBox", `${left} ${top} ${right - left} ${bottom - top}`);
    // Pixel centers lie on integers, so the image's corner is at (-0.5, -0.5).
    this.imageLayer.style.transform = `scale(${zoom}) translate(${-0.5 - left}px, ${-0.5 - top}px)`;
    this.element.style.setProperty("--inverse-zoom", 1 / zoom);
    this.dispatchEvent(new Event("viewchange"));
  }

  #toImagePoint([clientX, clientY]) {
    const { x, y } = this.element.getBoundingClientRect();
    const [left, top] = this.bounds;
    return [left + (clientX - x) / this.zoom, top + (clientY - y) / this.zoom];
  }

  #handleWheel(event) {
    event.preventDefault();
    // A pinch on a touchpad arrives as small wheel steps with ctrlKey.
    const exponent = -event.deltaY / (event.ctrlKey ? 100 : 400);
    this.zoomBy(Math.exp(exponent), this.#toImagePoint([event.clientX, event.clientY]));
  }

  #handlePointerDown(event) {
    if (event.button > 1) return;
    const position = [event.clientX, event.clientY];
    this.element.setPointerCapture(event.pointerId);
    this.#pointers.set(event.pointerId, position);
    this.#gesture?.drag?.onCancel();
    // A second finger, or the middle button, always navigates.
    const isNavigation = this.#pointers.size > 1 || event.button === 1;
    this.#gesture = { startEvent: event, start: position, hasMoved: isNavigation, drag: null };
  }

  #handlePointerMove(event) {
    const position = [event.clientX, event.clientY];
    const previous = this.#pointers.get(event.pointerId);
    if (!previous) return this.tool.onHover?.(this.#toImagePoint(position), event);

    const gesture = this.#gesture;
    if (!gesture.hasMoved) {
      if (getDistance(position, gesture.start) <= DRAG_THRESHOLD_PX) return;
      gesture.hasMoved = true;
      gesture.drag = this.tool.onDragStart?.(this.#toImagePoint(gesture.start), gesture.startEvent);
    }
    this.#pointers.set(event.pointerId, position);
    if (gesture.drag) return gesture.drag.onMove(this.#toImagePoint(position));

    const otherPosition = [...this.#pointers.values()].find((other) => other !== position);
    if (!otherPosition) return this.#panBy(position.map((value, axis) => value - previous[axis]));
    // Pinch: zoom about the midpoint of the two fingers, and follow that midpoint.
    const getMidpoint = (point) => point.map((value, axis) => (value + otherPosition[axis]) / 2);
    const factor = getDistance(position, otherPosition) / getDistance(previous, otherPosition);
    if (Number.isFinite(factor)) this.zoomBy(factor, this.#toImagePoint(getMidpoint(previous)));
    this.#panBy(position.map((value, axis) => (value - previous[axis]) / 2));
  }

  #handlePointerEnd(event) {
    if (!this.#pointers.delete(event.pointerId) || this.#pointers.size > 0) return;
    const { startEvent, start, hasMoved, drag } = this.#gesture;
    this.#gesture = null;
    if (event.type === "pointercancel") return drag?.onCancel();
    if (hasMoved) return drag?.onEnd();

    const last = this.#lastClick;
    const isDoubleClick =
      last?.tool === this.tool &&
      event.timeStamp - last.timeStamp < DOUBLE_CLICK_MS &&
      getDistance(start, last.start) <= DRAG_THRESHOLD_PX;
    this.#lastClick = { tool: this.tool, timeStamp: event.timeStamp, start };
    const point = this.#toImagePoint(start);
    if (isDoubleClick) this.tool.onDoubleClick?.(point, startEvent);
    else this.tool.onClick?.(point, startEvent);
  }
}

/** A marker at an image pixel, with an optional caption. Its screen size is independent of zoom. */
function createMarker([x, y], caption = "", attributes = {}) {
  return createSvg(
    "g",
    { transform: `translate(${x} ${y})`, ...attributes },
    createSvg(
      "g",
      { class: "marker" },
      createSvg("circle", { r: 6 }),
      caption && createSvg("text", { x: 11, y: 22 }, caption),
    ),
  );
}
