// Renders the page, and renders it again when the editor changes the survey.
"use strict";

let isPageStale = false;

function setSectionVisible(id, isVisible) {
  getElement(id).hidden = !isVisible;
  for (const link of document.querySelectorAll(`nav [href="#${id}"]`)) link.hidden = !isVisible;
}

function renderPage() {
  // The viewer covers the page, so rendering waits until it closes.
  isPageStale = viewer.dialog.open;
  if (isPageStale) return;
  const hasAnyPhoto = (predicate) => survey.photos.some(predicate);
  setSectionVisible(
    "cracks",
    hasAnyPhoto(({ findings }) => findings.some((finding) => !finding.box)),
  );
  setSectionVisible(
    "defects",
    hasAnyPhoto(({ defects }) => defects.length > 0),
  );
  setSectionVisible("surfaces", survey.surfaces.length > 0);
  renderSummary();
  renderSurfaceGallery();
  renderCrackGallery();
  renderCrackTable();
  renderDefectGallery();
  renderDefectTable();
  renderPhotoList();
  renderDecisionTable();
}

async function printReport() {
  await Promise.allSettled([...document.images].map((image) => image.decode()));
  print();
}

// The editor's scripts follow this one, and extend the tables before the first render.
addEventListener("DOMContentLoaded", () => {
  initializeCrackFilters();
  renderPage();
  viewer.restoreFromUrl();
});
getElement("print").onclick = printReport;
survey.addEventListener("change", renderPage);
viewer.addEventListener("close", () => isPageStale && renderPage());
// A resource's error event does not bubble, so it is captured.
document.addEventListener("error", () => (getElement("files-missing").hidden = false), true);
