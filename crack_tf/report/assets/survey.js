// The survey's data. Python computes every figure; the page only formats, sorts and filters them.
"use strict";

const readEmbeddedJson = (id) => JSON.parse(getElement(id).textContent);

const CONFIG = readEmbeddedJson("config-data");

/** Natural sort order: "pier 2" precedes "pier 10". */
const compareNames = new Intl.Collator(undefined, { numeric: true }).compare;

/** Orders findings by descending width. Pixels do not compare with millimeters, so they follow. */
const compareWidths = (a, b) =>
  (b.widthUnit === "mm") - (a.widthUnit === "mm") || b.width - a.width;

/** Counts the occurrences of each value, as [value, count] pairs in order of first occurrence. */
const countValues = (values) =>
  [...Map.groupBy(values, (value) => value)].map(([value, group]) => [value, group.length]);

const getFileUrl = (path) => `./${CONFIG.root}${path.split("/").map(encodeURIComponent).join("/")}`;

const getSourceKey = ([photoName, findingId]) => `${findingId} ${photoName}`;

/** Identifies each photo's finding that a merged finding includes. */
const getSourceKeys = ({ sources }) => (sources ?? []).map(getSourceKey);

/** An image with its findings: a photo, or the mosaic of a surface. */
class View {
  #findingsBySource = null;

  constructor(entry) {
    this.update(entry);
  }

  update(entry) {
    Object.assign(this, entry);
    this.#findingsBySource = null;
    this.findings = entry.findings.map((row) => {
      const finding = { view: this };
      CONFIG.findingFields.forEach((field, index) => (finding[field] = row[index] ?? null));
      return finding;
    });
    // By number, so that a rejection does not move its row.
    this.findings.sort((a, b) => compareNames(a.id, b.id));
    const reported = this.findings.filter((finding) => !finding.isRejected);
    this.cracks = reported.filter((finding) => !finding.box).sort(compareWidths);
    this.defects = reported.filter((finding) => finding.box);
  }

  get isSurface() {
    return "photoNames" in this;
  }

  /** On a surface, the merged findings that include a finding of one of its photos. */
  getMergedFindings({ view, id }) {
    this.#findingsBySource ??= Map.groupBy(
      this.findings.flatMap((finding) => getSourceKeys(finding).map((key) => [key, finding])),
      ([key]) => key,
    );
    const pairs = this.#findingsBySource.get(getSourceKey([view.name, id])) ?? [];
    return pairs.map(([, finding]) => finding);
  }

  /** On a surface, the photo that has a point nearest its center, and the point in its pixels. */
  locatePoint([x, y]) {
    const candidates = this.photoNames.map((name, index) => {
      const [u, v, w] = this.toPhotos[index].map((row) => row[0] * x + row[1] * y + row[2]);
      const photo = survey.viewsByName.get(name);
      const point = [u / w, v / w];
      const offsets = point.map((value, axis) => Math.abs(value / photo.size[1 - axis] - 0.5));
      return { photo, point, offset: Math.max(...offsets) };
    });
    return candidates.filter(({ offset }) => offset <= 0.5).sort((a, b) => a.offset - b.offset)[0];
  }

  /** Whether the photo supports a verdict on cracks. */
  get isAssessed() {
    return this.status === "cracked" || this.status === "no cracks found";
  }
}

/** Dispatches "change", with the changed views, when the editor replaces part of the data. */
class Survey extends EventTarget {
  overview = readEmbeddedJson("overview-data");
  #views = readEmbeddedJson("photo-data")
    .map((entry) => new View(entry))
    .sort((a, b) => compareNames(a.element, b.element) || compareNames(a.name, b.name));
  photos = this.#views.filter((view) => !view.isSurface);
  surfaces = this.#views.filter((view) => view.isSurface);
  viewsByName = new Map(this.#views.map((view) => [view.name, view]));
  photosByElement = Map.groupBy(this.photos, (photo) => photo.element);
  surfacesByPhotoName = new Map(
    this.surfaces.flatMap((surface) => surface.photoNames.map((name) => [name, surface])),
  );
  /** The views whose findings count in the totals: the surfaces, and the photos in none. */
  countedViews = this.#views.filter((view) => !this.surfacesByPhotoName.has(view.name));

  /** Whether a photo reports a finding that its surface lacks, as after a rejection elsewhere. */
  isUncounted(finding) {
    const surface = this.surfacesByPhotoName.get(finding.view.name);
    // Until the surface is merged again after an edit, it may lack a new finding.
    if (!surface || finding.isRejected || finding.isEdited) return false;
    return surface.getMergedFindings(finding).length === 0;
  }

  update(entries, overview) {
    const views = entries.map((entry) => {
      const view = this.viewsByName.get(entry.name);
      view.update(entry);
      return view;
    });
    this.overview = overview ?? this.overview;
    this.dispatchEvent(new CustomEvent("change", { detail: views }));
  }
}

const survey = new Survey();
