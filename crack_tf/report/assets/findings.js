// The tables of cracks and of other defects.
"use strict";

const compareByField = (field) => (a, b) => a[field] - b[field];

const PHOTO_NAME_COLUMN = {
  title: survey.surfaces.length > 0 ? translate("Surface or photo") : translate("Photo"),
  className: "name",
  renderCell: (finding) => finding.view.name,
  compare: (a, b) => compareNames(a.view.name, b.view.name) || a.id - b.id,
};
const STATE_COLUMN = {
  title: translate("State"),
  className: "nowrap",
  renderCell: createStateCell,
};
const REMARK_COLUMN = {
  title: translate("Remark"),
  className: "remark",
  renderCell: (finding) => [
    finding.remark,
    finding.rejectedIn && createHtml("small", { class: "notice" }, describeRejection(finding)),
  ],
};

// `compare` sorts in ascending order. A column with a `unitField` starts in descending order, and
// lists millimeters before pixels.
const CRACK_COLUMNS = [
  PHOTO_NAME_COLUMN,
  { title: translate("No."), className: "number", renderCell: formatFindingId },
  {
    title: translate("Max width"),
    className: "number",
    renderCell: (crack) => [createMaxWidthCell(crack), createFindingSwatch(crack)],
    compare: compareByField("width"),
    unitField: "widthUnit",
  },
  {
    title: translate("Mean width"),
    className: "number",
    renderCell: (crack) =>
      createWidthCell(crack.meanWidth, crack.lengthUnit, crack.isMeanBelowResolution),
    compare: compareByField("meanWidth"),
    unitField: "lengthUnit",
  },
  {
    title: "±",
    className: "number",
    renderCell: formatWidthError,
    compare: compareByField("widthError"),
    unitField: "widthUnit",
  },
  {
    title: translate("Length"),
    className: "number",
    renderCell: (crack) => formatLength(crack.length, crack.lengthUnit),
    compare: compareByField("length"),
    unitField: "lengthUnit",
  },
  {
    title: translate("Orientation"),
    renderCell: (crack) => translate(crack.orientation),
    compare: (a, b) => compareNames(a.orientation, b.orientation),
  },
  { title: translate("Limit"), renderCell: createLimitBadge },
  STATE_COLUMN,
  REMARK_COLUMN,
];

const DEFECT_COLUMNS = [
  PHOTO_NAME_COLUMN,
  { title: translate("No."), className: "number", renderCell: formatFindingId },
  {
    title: translate("Class"),
    renderCell: (defect) => [createFindingSwatch(defect), formatClassName(defect.label)],
  },
  {
    title: translate("Score"),
    className: "number",
    renderCell: (defect) => defect.score?.toFixed(2) ?? "–",
  },
  { title: translate("Size"), className: "number", renderCell: formatBoxSize },
  STATE_COLUMN,
  REMARK_COLUMN,
];

const CRACK_SUBSETS = {
  reported: () => true,
  over: (crack) => crack.limitStatus === "over",
  uncertain: (crack) => crack.limitStatus === "uncertain",
  edited: (crack) => crack.isEdited,
  rejected: () => true,
};

const crackSortOrder = { column: CRACK_COLUMNS[2], sign: -1 };
const crackPaginator = new Paginator(getElement("crack-pages"), [25, 100, 1000], renderCrackTable);
const defectPaginator = new Paginator(
  getElement("defect-pages"),
  [10, 100, 1000],
  renderDefectTable,
);

function initializeCrackFilters() {
  const form = getElement("crack-filters");
  const options = [...survey.photosByElement.keys()].map((element, index) =>
    createHtml("option", { value: index }, formatElementName(element)),
  );
  form.elements.element.append(...options);
  form.onsubmit = (event) => event.preventDefault();
  form.oninput = renderFirstCrackPage;
}

/** A finding matches by the name of its view or, on a surface, of any photo that shows it. */
function createNameFilter(view, namePart) {
  const isMatch = (name) => name.toLowerCase().includes(namePart);
  if (isMatch(view.name)) return () => true;
  return ({ sources }) => sources?.some(([photoName]) => isMatch(photoName));
}

/** Returns the cracks that pass the filters. */
function filterCracks() {
  const fields = getElement("crack-filters").elements;
  const unit = survey.countedViews.some((view) => view.scale) ? "mm" : "px";
  setChildren(getElement("filter-unit"), unit);
  const namePart = fields.photo.value.toLowerCase();
  const element = [...survey.photosByElement.keys()][fields.element.value];
  const minWidth = Number(fields.width.value.normalize("NFKC").replace(",", "."));
  const subset = fields.subset.value;

  // Only photos have rejected findings.
  return (subset === "rejected" ? survey.photos : survey.countedViews)
    .filter((view) => element === undefined || view.element === element)
    .flatMap((view) => view.findings.filter(createNameFilter(view, namePart)))
    .filter((finding) => !finding.box && Boolean(finding.isRejected) === (subset === "rejected"))
    .filter((crack) => !(minWidth > 0) || (crack.widthUnit === unit && crack.width >= minWidth))
    .filter(CRACK_SUBSETS[subset]);
}

function addSortHandler(column) {
  if (!column.compare) return column;
  const isCurrent = column === crackSortOrder.column;
  const sortByColumn = () => {
    const initialSign = column.unitField ? -1 : 1;
    Object.assign(crackSortOrder, { column, sign: isCurrent ? -crackSortOrder.sign : initialSign });
    renderFirstCrackPage();
  };
  const direction = crackSortOrder.sign > 0 ? "ascending" : "descending";
  const attributes = createActivationAttributes(sortByColumn);
  return { ...column, headerAttributes: { ...attributes, "aria-sort": isCurrent && direction } };
}

function renderFirstCrackPage() {
  crackPaginator.offset = 0;
  renderCrackTable();
}

function renderCrackTable() {
  const { column, sign } = crackSortOrder;
  const compareUnits = (a, b) => (b[column.unitField] === "mm") - (a[column.unitField] === "mm");
  const cracks = filterCracks().sort((a, b) => compareUnits(a, b) || sign * column.compare(a, b));
  const page = crackPaginator.getPage(cracks, formatCrackCount(cracks.length));
  const columns = CRACK_COLUMNS.map(addSortHandler);
  renderTable(getElement("crack-table"), columns, page, createFindingRowAttributes);
}

function renderDefectTable() {
  const defects = survey.countedViews.flatMap((view) => view.defects).sort(compareScores);
  const page = defectPaginator.getPage(defects, formatDefectCount(defects.length));
  renderTable(getElement("defect-table"), DEFECT_COLUMNS, page, createFindingRowAttributes);
}

/** Orders defects by descending score. The inspector's have none, and come first. */
const compareScores = (a, b) => (b.score ?? 2) - (a.score ?? 2);
