// The editor's controls on the report page.
"use strict";

const reportFields = ["structure", "inspector", "remark"].map((field) => [
  field,
  new AutosaveField(getElement(`report-form-${field}`)),
]);

const findUnreviewedPhoto = () => survey.photos.find((photo) => photo.size && !photo.isReviewed);

function renderReportForm() {
  for (const [field, autosaveField] of reportFields) {
    const createEdit = (text) => ({ action: "report_text", field, text });
    autosaveField.bind(field, survey.overview[field], createEdit);
  }
  getElement("start-review").hidden = !findUnreviewedPhoto();
}

decisionColumns.push(WITHDRAW_COLUMN);
elementColumns.push({
  title: "",
  className: "state-controls",
  renderCell: (element) =>
    createStateControls(element, (state) =>
      submitEdit({ action: "element_state", element: element.name, state }),
    ),
});

getElement("start-review").onclick = () => viewer.open(findUnreviewedPhoto());
// The printed layout is part of report.html, which the server brings up to date first.
getElement("print").hidden = true;
survey.addEventListener("change", renderReportForm);
addEventListener("DOMContentLoaded", () => {
  renderReportForm();
  client.poll();
});
document.addEventListener("visibilitychange", () => document.hidden || client.poll());
