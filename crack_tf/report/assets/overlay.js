// SVG shapes of a view's findings. Its geometry is in a script that is loaded when first needed.
"use strict";

const EMPTY_GEOMETRY = { cracks: {}, unassessed: "", excluded: "" };

const loadedGeometry = new Map();
const geometryRequests = new Map();

/** Called by each script in report_files. */
function registerGeometry(path, geometry) {
  loadedGeometry.set(path, geometry);
}

/** Resolves to the geometry at `path`, which is empty if the file is missing. */
function loadGeometry(path) {
  if (!path) return Promise.resolve(EMPTY_GEOMETRY);
  if (!geometryRequests.has(path)) {
    const { promise, resolve } = Promise.withResolvers();
    const onload = () => resolve(loadedGeometry.get(path));
    const onerror = () => {
      geometryRequests.delete(path);
      resolve(EMPTY_GEOMETRY);
    };
    document.head.append(createHtml("script", { src: getFileUrl(path), onload, onerror }));
    geometryRequests.set(path, promise);
  }
  return geometryRequests.get(path);
}

/** Box edges count from a pixel's corner, and SVG units here from its center. */
function getBoxPath(box) {
  const [left, top, right, bottom] = box.map((edge) => edge - 0.5);
  return `M${left} ${top}H${right}V${bottom}H${left}Z`;
}

/** A box in its class's color, or a crack colored by local width, on a contrasting casing. */
function createFindingShape(finding, geometry) {
  const bands = geometry.cracks[finding.id]?.bands ?? [];
  const strokes = finding.box
    ? [{ d: getBoxPath(finding.box), stroke: finding.color }]
    : bands.map(({ band, path }) => ({ d: path, stroke: CONFIG.bandColors[band] }));
  const className = `${finding.box ? "box" : "crack"}${finding.isRejected ? " rejected" : ""}`;
  return createSvg(
    "g",
    { class: className, "data-id": finding.id },
    createSvg("path", { class: "casing", d: strokes.map(({ d }) => d).join("") }),
    strokes.map((attributes) => createSvg("path", { class: "line", ...attributes })),
  );
}

const createRegionShapes = (geometry) =>
  ["unassessed", "excluded"].map(
    (name) => geometry[name] && createSvg("path", { class: `region ${name}`, d: geometry[name] }),
  );

/**
 * Numbers findings with greedy label placement: each label, in the order given, takes the first
 * position around its anchor that is inside `bounds` and overlaps no earlier label.
 *
 * `fontSize` and `bounds`, [left, top, right, bottom], are in image pixels.
 */
function createLabels(findings, fontSize, [minX, minY, maxX, maxY]) {
  const placed = [];
  const isFree = ([left, top, right, bottom]) =>
    left >= minX &&
    top >= minY &&
    right <= maxX &&
    bottom <= maxY &&
    placed.every((box) => left >= box[2] || right <= box[0] || top >= box[3] || bottom <= box[1]);

  return findings.map((finding) => {
    const text = formatFindingId(finding);
    const [x, y] = finding.box ?? finding.anchor;
    const width = fontSize * (0.62 * text.length + 0.7);
    const height = 1.35 * fontSize;
    const gap = 0.35 * fontSize;
    const candidates = [y - gap - height, y + gap].flatMap((top) =>
      [x + gap, x - gap - width].map((left) => [left, top, left + width, top + height]),
    );
    const box = candidates.find(isFree);
    if (!box) return null;
    placed.push(box);
    const center = { x: box[0] + width / 2, y: box[1] + height / 2 };
    return createSvg(
      "g",
      { class: "label", "data-id": finding.id },
      createSvg("rect", { x: box[0], y: box[1], width, height, rx: 0.3 * fontSize }),
      createSvg("text", { ...center, "font-size": fontSize }, text),
    );
  });
}
