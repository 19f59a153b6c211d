// The head of the report: particulars, totals, elements, and what could not be assessed.
"use strict";

const MAX_LISTED_PHOTOS = 200;

const getDistinctValues = (values) => [...new Set(values)].filter(Boolean).sort();

const formatLimits = () =>
  formatList(getDistinctValues(survey.photos.map((p) => p.limitMm)).map((mm) => `${mm} mm`));

function formatDateRange(field) {
  const dates = getDistinctValues(survey.photos.map((photo) => photo[field]?.slice(0, 10)));
  return dates.length > 1 ? `${dates[0]} – ${dates.at(-1)}` : dates[0];
}

function renderHeader() {
  const { photos, overview } = survey;
  const scaleSources = getDistinctValues(photos.map((photo) => photo.scale?.source));
  const models = getDistinctValues(photos.flatMap((photo) => photo.models));
  const reviewedCount = photos.filter((photo) => photo.isReviewed).length;
  setChildren(getElement("structure"), overview.structure);
  setOptionalChildren(getElement("report-remark"), overview.remark, overview.remark);
  renderFacts(getElement("particulars"), [
    [translate("Inspector"), overview.inspector],
    [translate("Photographed"), formatDateRange("taken")],
    [translate("Analyzed"), formatDateRange("inspected")],
    [translate("Models"), formatList(models)],
    [translate("Scale"), formatList(scaleSources.map((s) => translate(s))) || translate("none")],
    [translate("Screening limit"), formatLimits()],
    [translate("Photos reviewed"), reviewedCount && `${reviewedCount} / ${photos.length}`],
  ]);
}

/** States what could have been found, so that no finding is not mistaken for no defect. */
function renderScope() {
  const photos = survey.photos.filter((photo) => photo.size);
  const describeClass = ([label, count]) =>
    count === photos.length
      ? formatClassName(label)
      : translate("{name} (in only {count} of {total})", {
          name: formatClassName(label),
          count: formatInteger(count),
          total: formatPhotoCount(photos.length),
        });
  const searched = countValues(photos.flatMap((photo) => photo.lookedFor)).map(describeClass);
  const neverSearched = countValues(photos.flatMap((photo) => photo.notLookedFor))
    .filter(([, count]) => count === photos.length)
    .map(([label]) => formatClassName(label));
  const text = translate(
    "Looked for: {searched}. Not looked for: {others}. This report does not rule those out.",
    {
      searched: formatList(searched),
      others: formatList([...neverSearched, translate("any other kind of defect")]),
    },
  );
  setOptionalChildren(getElement("scope"), photos.length, text);
}

function createTile(title, value, detail, style = "") {
  return createHtml(
    "div",
    { class: `tile ${style}` },
    createHtml("span", {}, title),
    createHtml("b", {}, typeof value === "number" ? formatInteger(value) : value),
    createHtml("small", {}, detail),
  );
}

/** Formats [count, message] pairs as a list, omitting those that count 0. */
const formatCounts = (pairs) =>
  formatList(
    pairs.map(([count, message]) => count && message.replace("{count}", formatInteger(count))),
  );

function createPhotoTiles({ photoCounts, defectOnlyCount }) {
  const { cracked = 0, failed = 0, "not assessable": unassessable = 0 } = photoCounts;
  const assessedDetail = formatCounts([
    [cracked, translate("{count} cracked")],
    [defectOnlyCount, translate("{count} with other defects only")],
    [photoCounts["no cracks found"] - defectOnlyCount, translate("{count} with none found")],
  ]);
  const unassessedDetail = formatCounts([
    [failed, translate("{count} failed")],
    [unassessable, translate("{count} not assessable")],
  ]);
  return [
    createTile(translate("Photos"), survey.photos.length, assessedDetail),
    failed + unassessable > 0 &&
      createTile(translate("Not assessed"), failed + unassessable, unassessedDetail, "danger"),
  ];
}

function createLimitTiles({ crackCount, overCount, uncertainCount, unscreenedCount }) {
  const title = translate("Over the limit");
  if (unscreenedCount > 0 && unscreenedCount === crackCount) {
    return createTile(title, "–", translate("cannot be screened without a scale"));
  }
  const detail = formatList([
    translate("wider than {limit}", { limit: formatLimits() }),
    formatCounts([[unscreenedCount, translate("{count} not screened")]]),
  ]);
  const uncertainDetail = translate("too close to the limit to tell; check with a gauge");
  return [
    createTile(title, overCount, detail, overCount > 0 ? "danger" : ""),
    uncertainCount > 0 &&
      createTile(translate("Uncertain"), uncertainCount, uncertainDetail, "caution"),
  ];
}

function createDefectTile({ defectCounts }) {
  const entries = Object.entries(defectCounts);
  const total = entries.reduce((sum, [, count]) => sum + count, 0);
  const detail = entries.map(([label, n]) =>
    translate("{count} {name}", { count: formatInteger(n), name: formatClassName(label) }),
  );
  const title = translate("Other defects");
  if (total > 0) return createTile(title, total, formatList(detail), "danger");
  const wasSearched = survey.photos.some((photo) => photo.lookedFor.length > 1);
  return wasSearched && createTile(title, 0, translate("none found"));
}

function renderTiles() {
  const { overview } = survey;
  const { crackCount, totalLengths, widest } = overview;
  const length = formatTotalLengths(totalLengths);
  setChildren(
    getElement("tiles"),
    createPhotoTiles(overview),
    createTile(translate("Cracks"), crackCount, length && translate("{length} in all", { length })),
    widest &&
      createTile(translate("Widest"), formatWidth(widest.width, widest.widthUnit), [
        createHtml("div", {}, formatWidthError(widest)),
        widest.photo.split("/").at(-1),
      ]),
    formatLimits() && createLimitTiles(overview),
    createDefectTile(overview),
  );
}

/** A callout with a table of the photos that it concerns; nothing if there are none. */
function createPhotoCallout(id, photos, title, advice, describeReason = null) {
  if (photos.length === 0) return null;
  const columns = [
    { title: translate("Photo"), className: "name", renderCell: (photo) => photo.name },
    { title: translate("Status"), renderCell: createVerdict },
    { title: translate("Reason"), className: "name", renderCell: describeReason },
  ];
  const listed = describeReason ? photos.slice(0, MAX_LISTED_PHOTOS) : [];
  const table = renderTable(createHtml("table"), columns, listed, createPhotoRowAttributes);
  const isTruncated = listed.length > 0 && listed.length < photos.length;
  const heading = createHtml("b", {}, title.replace("{photos}", formatPhotoCount(photos.length)));
  return createHtml(
    "div",
    { id, class: id === "unassessed" ? "callout danger" : "callout" },
    createHtml("p", {}, heading, " ", advice),
    createHtml("div", { class: "scroll" }, table),
    isTruncated && createHtml("small", {}, translate("The rest are listed under All photos.")),
  );
}

/** Lists the merged cracks that still count, although the inspector rejected a stretch of them. */
function createRejectionCallout() {
  const cracks = survey.surfaces.flatMap((surface) => surface.cracks).filter(isPartlyRejected);
  if (cracks.length === 0) return null;
  const columns = [
    { title: translate("Surface"), className: "name", renderCell: (crack) => crack.view.name },
    { title: translate("No."), renderCell: formatFindingId },
    { title: translate("Reason"), className: "name", renderCell: describeRejection },
  ];
  const table = renderTable(createHtml("table"), columns, cracks, createFindingRowAttributes);
  const title = translate(
    "Cracks that adjoin a rejected one, and still count through another photo: {count}.",
    { count: formatInteger(cracks.length) },
  );
  const advice = translate("Reject each of them too, or confirm its state.");
  return createHtml(
    "div",
    { id: "partly-rejected", class: "callout" },
    createHtml("p", {}, createHtml("b", {}, title), " ", advice),
    createHtml("div", { class: "scroll" }, table),
  );
}

function renderCallouts() {
  const { photos } = survey;
  setChildren(
    getElement("callouts"),
    createPhotoCallout(
      "unassessed",
      photos.filter((photo) => photo.problem).sort((a, b) => !b.size - !a.size),
      translate("{photos} could not be assessed, in whole or in part."),
      translate("Nothing can be ruled out there: take them again, or look on site."),
      describeProblem,
    ),
    createPhotoCallout(
      "unjoined",
      photos.filter((photo) => UNJOINED_PHOTOS.has(photo.name)),
      translate("{photos} may overlap another, but could not be merged."),
      translate("A finding that both show counts twice. Reject it in one of them."),
      describeUnjoinedPhotos,
    ),
    createRejectionCallout(),
    createPhotoCallout(
      "source-missing",
      photos.filter((photo) => photo.isSourceMissing),
      translate("The original file is missing for {photos}."),
      translate("The saved results and copies are shown, and count in the totals."),
      (photo) => photo.sourceError && translate(photo.sourceError),
    ),
    createPhotoCallout(
      "too-coarse",
      photos.filter((photo) => photo.isTooCoarse),
      translate("Too coarse for the limit: {photos}."),
      translate("A crack just over the limit could be missed there. Photograph from closer."),
    ),
    createPhotoCallout(
      "unscaled",
      photos.filter((photo) => photo.size && !photo.scale),
      translate("No scale for {photos}."),
      translate("Sizes there are in pixels (px), and are not screened against a limit."),
    ),
  );
}

/** A bar chart of crack length by local width, for one unit. */
function createBandChart([unit, lengths]) {
  const maxLength = Math.max(...lengths);
  if (!(maxLength > 0)) return null;
  const rows = lengths.map((length, band) => {
    const style = `width:${(78 * length) / maxLength}%;background:${CONFIG.bandColors[band]}`;
    const bar = length > 0 && createHtml("i", { style });
    return createHtml(
      "p",
      {},
      createHtml("span", {}, CONFIG.bandNames[unit][band]),
      createHtml("span", {}, bar, formatTotalLength(length, unit)),
    );
  });
  const title =
    unit === "mm"
      ? translate("Crack length by local width")
      : translate("Crack length by local width, in photos without a scale");
  return createHtml("figure", {}, createHtml("figcaption", {}, title), rows);
}

const createCountColumn = (title, field) => ({
  title,
  className: "number",
  renderCell: (element) => (element[field] === null ? "–" : formatInteger(element[field])),
});

const elementColumns = [
  { title: translate("Element"), className: "name", renderCell: (e) => formatElementName(e.name) },
  createCountColumn(translate("Photos"), "photoCount"),
  createCountColumn(translate("Not assessed"), "unassessedCount"),
  createCountColumn(translate("Cracks"), "crackCount"),
  {
    title: translate("Length"),
    className: "number",
    renderCell: (element) => formatTotalLengths(element.totalLengths) || "–",
  },
  {
    title: translate("Widest"),
    className: "number",
    renderCell: ({ widest }) => (widest ? formatWidth(widest.width, widest.widthUnit) : "–"),
  },
  createCountColumn(translate("Over the limit"), "overCount"),
  createCountColumn(translate("Other defects"), "defectCount"),
  STATE_COLUMN,
];

function renderSummary() {
  const { bandLengths, elements } = survey.overview;
  renderHeader();
  renderTiles();
  renderCallouts();
  renderScope();
  getElement("overlap-note").textContent = survey.overview.isStitched
    ? translate(
        "Overlapping photos of one element are merged into a surface, on which each finding counts once. Where they could not be merged, a finding may count twice.",
      )
    : translate("Overlaps were not looked for. A finding that two photos show counts twice.");
  setChildren(getElement("bands"), Object.entries(bandLengths).map(createBandChart));
  renderTable(getElement("element-table"), elementColumns, elements);
}
