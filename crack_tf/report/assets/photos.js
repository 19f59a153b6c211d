// The photo galleries, and the list of all photos by element.
"use strict";

const THUMBNAIL_LABEL_COUNT = 6;
const MAX_PHOTOS_TO_EXPAND = 60;

const crackGalleryPaginator = new Paginator(
  getElement("crack-gallery-pages"),
  [12, 48, 192],
  renderCrackGallery,
);
const defectGalleryPaginator = new Paginator(
  getElement("defect-gallery-pages"),
  [12, 48, 192],
  renderDefectGallery,
);

const surfaceGalleryPaginator = new Paginator(
  getElement("surface-gallery-pages"),
  [6, 24, 96],
  renderSurfaceGallery,
);

function renderSurfaceGallery() {
  renderGallery(getElement("surface-gallery"), surfaceGalleryPaginator, survey.surfaces);
}

function renderCrackGallery() {
  const views = survey.countedViews.filter((view) => view.cracks.length > 0);
  views.sort((a, b) => compareWidths(a.cracks[0], b.cracks[0]));
  const page = renderGallery(getElement("crack-gallery"), crackGalleryPaginator, views);
  const units = new Set(page.map((view) => view.unit));
  setChildren(getElement("crack-legends"), [...units].map(createLegend));
}

function renderDefectGallery() {
  const views = survey.countedViews.filter((view) => view.defects.length > 0);
  views.sort((a, b) => compareScores(a.defects[0], b.defects[0]));
  renderGallery(getElement("defect-gallery"), defectGalleryPaginator, views);
}

/** Renders the current page of `views`, and returns it. */
function renderGallery(container, paginator, views) {
  const surfaceCount = views.filter((view) => view.isSurface).length;
  const caption = formatList([
    surfaceCount > 0 && translateCount(surfaceCount, "{count} surface", "{count} surfaces"),
    views.length > surfaceCount && formatPhotoCount(views.length - surfaceCount),
  ]);
  const page = paginator.getPage(views, caption);
  const cards = page.map((view) => createCard(view, views));
  setChildren(container, cards);
  return page;
}

function createThumbnail(view) {
  const [height, width] = view.size;
  const overlay = createSvg("svg", { viewBox: `-0.5 -0.5 ${width} ${height}` });
  loadGeometry(view.geometry).then((geometry) => {
    const groups = [view.cracks, view.defects];
    const shapes = groups.flat().map((finding) => createFindingShape(finding, geometry));
    const labeled = groups.flatMap((findings) => findings.slice(0, THUMBNAIL_LABEL_COUNT));
    const fontSize = Math.max(width / 4, height / 3) / 6.5;
    const labels = createLabels(labeled, fontSize, [0, 0, width, height]);
    setChildren(overlay, createRegionShapes(geometry), shapes.reverse(), labels);
  });
  const path = view.thumbnail ?? view.image;
  const image = path && createHtml("img", { src: getFileUrl(path), alt: "" });
  return createHtml("div", { class: "thumbnail" }, image, overlay);
}

function createCard(view, sequence) {
  const [widest] = view.cracks;
  const totals = [
    view.isSurface && formatPhotoCount(view.photoNames.length),
    widest || view.isSurface ? formatCrackCount(view.cracks.length) : translate(view.status),
    widest && formatTotalLength(view.totalLength, view.unit),
  ];
  const worst = ["over", "uncertain"]
    .map((status) => view.cracks.find((crack) => crack.limitStatus === status))
    .find(Boolean);
  const caption = createHtml(
    "figcaption",
    {},
    createHtml("p", { class: "name" }, view.name),
    createHtml(
      "p",
      {},
      widest && createHtml("b", {}, createMaxWidthCell(widest)),
      worst && createLimitBadge(worst),
      createDefectBadges(view),
      createReviewBadge(view),
    ),
    createHtml("small", {}, formatList(totals)),
  );
  const attributes = createActivationAttributes(() => viewer.open(view, { sequence }));
  return createHtml("figure", attributes, createThumbnail(view), caption);
}

/** Omits a figure that would make a photo that was not assessed look sound. */
const renderIfAssessed = (renderCell) => (photo) => (photo.isAssessed ? renderCell(photo) : "–");

const PHOTO_COLUMNS = [
  {
    title: translate("Photo"),
    className: "name",
    renderCell: (photo) => photo.name.slice(photo.name.lastIndexOf("/") + 1),
  },
  {
    title: translate("Status"),
    renderCell: (photo) => [
      createVerdict(photo),
      photo.size && createHtml("small", {}, describeProblem(photo)),
      photo.isTooCoarse && createHtml("small", {}, translate("too coarse for the limit")),
      createHtml("small", { class: "remark" }, photo.remark),
    ],
  },
  {
    title: translate("Cracks"),
    className: "number",
    renderCell: renderIfAssessed((photo) => photo.cracks.length),
  },
  {
    title: translate("Widest"),
    className: "number",
    renderCell: ({ cracks }) => (cracks.length ? createMaxWidthCell(cracks[0]) : "–"),
  },
  {
    title: translate("Length"),
    className: "number",
    renderCell: renderIfAssessed((photo) => formatTotalLength(photo.totalLength, photo.unit)),
  },
  { title: translate("Density"), className: "number", renderCell: renderIfAssessed(formatDensity) },
  {
    title: translate("Finest width"),
    className: "number",
    renderCell: ({ finestWidth, unit }) => (finestWidth ? formatWidth(finestWidth, unit) : "–"),
  },
  { title: translate("Scale"), renderCell: (photo) => (photo.size ? formatScale(photo) : "–") },
];

// Only an expanded element gets rows, which keeps a large survey responsive.
const expandedElements = new Set(
  survey.photos.length <= MAX_PHOTOS_TO_EXPAND ? survey.photosByElement.keys() : [],
);

function createElementGroup([element, photos]) {
  const table = createHtml("table");
  const renderRows = () => renderTable(table, PHOTO_COLUMNS, photos, createPhotoRowAttributes);
  const ontoggle = ({ target }) => {
    if (target.open === expandedElements.has(element)) return;
    if (!target.open) return expandedElements.delete(element);
    expandedElements.add(element);
    renderRows();
  };
  const open = expandedElements.has(element);
  if (open) renderRows();

  const unassessedCount = photos.filter((photo) => !photo.isAssessed).length;
  const reviewedCount = photos.filter((photo) => photo.isReviewed).length;
  const summary = createHtml(
    "summary",
    {},
    createHtml("b", { class: "name" }, formatElementName(element)),
    createHtml("small", {}, formatPhotoCount(photos.length)),
    unassessedCount > 0 &&
      createBadge(translate("{count} not assessed", { count: unassessedCount }), "failed"),
    reviewedCount > 0 &&
      createBadge(translate("{count} reviewed", { count: reviewedCount }), "success"),
  );
  const body = createHtml("div", { class: "scroll-x" }, table);
  return createHtml("details", { open, ontoggle }, summary, body);
}

function renderPhotoList() {
  setChildren(getElement("photo-list"), [...survey.photosByElement].map(createElementGroup));
}
