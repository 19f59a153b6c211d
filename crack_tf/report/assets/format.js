// Translation, and the formatting of figures and labels.
"use strict";

/** Translates an English message and fills in its {name} placeholders. */
function translate(message, values = {}) {
  const text = Object.hasOwn(CONFIG.catalog, message) ? CONFIG.catalog[message] : message;
  return text.replace(/\{(\w+)\}/g, (placeholder, name) => values[name] ?? placeholder);
}

/** Translates a message with a {count}. Catalogs are keyed by the plural form. */
function translateCount(count, singular, plural, values = {}) {
  const message = count === 1 && CONFIG.language === "en" ? singular : plural;
  return translate(message, { count: formatInteger(count), ...values });
}

const formatInteger = new Intl.NumberFormat("en", { maximumFractionDigits: 0 }).format;
const formatSignificant = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 }).format;
const formatPercent = new Intl.NumberFormat("en", { style: "percent" }).format;
const formatList = (items) => items.filter(Boolean).join(CONFIG.language === "zh" ? "、" : ", ");

const formatPhotoCount = (count) => translateCount(count, "{count} photo", "{count} photos");
const formatCrackCount = (count) => translateCount(count, "{count} crack", "{count} cracks");
const formatDefectCount = (count) =>
  translateCount(count, "{count} other defect", "{count} other defects");

const formatClassName = (label) => translate(label.replaceAll("_", " "));
const formatElementName = (element) => element || translate("Top level");

const formatWidthValue = (width, unit) => width.toFixed(unit === "mm" ? 2 : 1);
const formatWidth = (width, unit) => `${formatWidthValue(width, unit)} ${unit}`;

/** Formats the uncertainty of a width, which is never shown as zero. */
function formatWidthError({ widthError, widthUnit, isGauged }) {
  if (isGauged) return translate("gauge");
  return `± ${formatWidthValue(Math.max(widthError, widthUnit === "mm" ? 0.01 : 0.1), widthUnit)}`;
}

const formatLengthValue = (length) =>
  length > 0 && length < 10 ? length.toFixed(1) : formatInteger(length);
const formatLength = (length, unit) => `${formatLengthValue(length)} ${unit}`;
const formatBoxSize = ({ length, width, lengthUnit }) =>
  `${formatLengthValue(length)} × ${formatLength(width, lengthUnit)}`;

const formatTotalLength = (length, unit) =>
  unit === "mm" && length >= 1000 ? `${(length / 1000).toFixed(2)} m` : formatLength(length, unit);

/** Formats lengths by unit, such as {mm: 1200, px: 40}, as "1.20 m + 40 px". */
const formatTotalLengths = (lengthsByUnit) =>
  ["mm", "px"]
    .filter((unit) => lengthsByUnit[unit] > 0)
    .map((unit) => formatTotalLength(lengthsByUnit[unit], unit))
    .join(" + ");

function formatDensity({ density, unit }) {
  if (density === null) return "–";
  return unit === "mm" ? `${formatSignificant(density)} m/m²` : `${formatInteger(density)} px/MP`;
}

function formatScale({ scale, scaleNote }) {
  if (scale)
    return formatList([`${formatSignificant(scale.mmPerPx)} mm/px`, translate(scale.source)]);
  return scaleNote ? translate("none: {note}", { note: translate(scaleNote) }) : translate("none");
}

const formatState = (state) => `${state} ${survey.overview.stateNames[state] ?? ""}`.trim();

/** A finding's number, with an asterisk if the inspector added or changed it. */
const formatFindingId = ({ id, isEdited }) => (isEdited ? `${id}*` : id);

const formatFindingName = (finding) =>
  `${formatClassName(finding.label)} ${formatFindingId(finding)}`;
