// Badges, legends and table cells that several sections share.
"use strict";

const MAX_NAMED_OVERLAPS = 3;
const STATUS_STYLES = { cracked: "info", failed: "failed", "not assessable": "caution" };

const createFindingSwatch = (finding) => createSwatch(finding.color, finding.box ? "outline" : "");

/** A crack's width, with a dagger if it is below the finest that the photo resolves. */
function createWidthCell(width, unit, isBelowResolution) {
  if (width === null) return "–";
  const title = isBelowResolution && translate("Below the finest width that this photo can show");
  const dagger = createHtml("span", { class: "dagger", title }, isBelowResolution && "†");
  return [formatWidth(width, unit), dagger];
}

const createMaxWidthCell = (crack) =>
  createWidthCell(crack.width, crack.widthUnit, crack.isMaxBelowResolution);

function createLimitBadge(finding) {
  const { limitStatus, isRejected } = finding;
  if (isRejected) return createBadge(translate("rejected"));
  if (survey.isUncounted(finding)) return createBadge(translate("not counted"));
  if (limitStatus === "over") return createBadge(translate("over limit"), "danger");
  if (limitStatus === "under") return createBadge(translate("under limit"));
  return limitStatus && createBadge(translate("uncertain"), "caution");
}

/** Says that a merged crack still counts, although the inspector rejected a stretch of it. */
const describeRejection = ({ rejectedIn }) =>
  rejectedIn && translate("adjoins a crack that was rejected in {photo}", { photo: rejectedIn });

const isPartlyRejected = (crack) => crack.rejectedIn !== null && crack.confirmedState === null;

/** For each photo, [photo, other photo, reason] for those that it may overlap. */
const UNJOINED_PHOTOS = Map.groupBy(
  survey.overview.unjoined.flatMap(([first, second, reason]) => [
    [first, second, reason],
    [second, first, reason],
  ]),
  ([name]) => name,
);

const describeUnjoinedPhotos = ({ name }) =>
  (UNJOINED_PHOTOS.get(name) ?? [])
    .slice(0, MAX_NAMED_OVERLAPS)
    .map(([, photo, reason]) =>
      translate("may overlap {photo}, but was not merged: {reason}", {
        photo,
        reason: translate(reason),
      }),
    )
    .join(translate("; "));

/** A confirmed condition state, or else the suggested one in a lighter style. */
function createStateCell({ confirmedState, suggestedState, isStateLowerBound }) {
  if (confirmedState !== null) return createHtml("b", {}, `${formatState(confirmedState)} ✓`);
  if (suggestedState === null) return "–";
  const title = translate("Suggested, not confirmed");
  const prefix = isStateLowerBound && "≥ ";
  return createHtml("i", { class: "muted", title }, prefix, formatState(suggestedState));
}

const createDefectBadges = (view) =>
  countValues(view.defects.map((defect) => defect.label)).map(([label, count]) =>
    createBadge(formatClassName(label) + (count > 1 ? ` × ${count}` : ""), "danger"),
  );

function createReviewBadge({ isReviewed, isReviewOutdated }) {
  if (isReviewOutdated) return createBadge(translate("analyzed again since review"), "caution");
  return isReviewed && createBadge(`✓ ${translate("reviewed")}`, "success");
}

/** A photo's verdict. Its defects come first, so that "no cracks found" does not read as sound. */
const createVerdict = (photo) => [
  createDefectBadges(photo),
  createBadge(translate(photo.status), STATUS_STYLES[photo.status]),
  photo.isSourceMissing && createBadge(translate("no source"), "caution"),
  createReviewBadge(photo),
];

/** Why all or part of a photo could not be assessed. */
function describeProblem({ problem, unassessedFraction }) {
  if (!problem) return "";
  if (!(unassessedFraction > 0 && unassessedFraction < 1)) return translate(problem);
  return translate("{problem} ({percent} of the photo not assessed)", {
    problem: translate(problem),
    percent: formatPercent(unassessedFraction),
  });
}

function createLegend(unit) {
  const keys = CONFIG.bandNames[unit].map((name, band) =>
    createHtml("span", {}, createSwatch(CONFIG.bandColors[band]), name),
  );
  return createHtml("p", { class: "legend" }, createHtml("b", {}, translate("Local width")), keys);
}

/** Row attributes that open a photo in the viewer, unless it could not be read. */
const createPhotoRowAttributes = (photo) =>
  photo.size ? createActivationAttributes(() => viewer.open(photo)) : {};

const createFindingRowAttributes = (finding) =>
  createActivationAttributes(() => viewer.open(finding.view, { findingId: finding.id }));
