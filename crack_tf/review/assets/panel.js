// The editor's controls in the viewer's side panel.
"use strict";

const CLASS_NAMES = readEmbeddedJson("class-names");

const gaugeField = new AutosaveField(getElement("gauge-width"));
const findingRemarkField = new AutosaveField(getElement("finding-remark"));
const photoRemarkField = new AutosaveField(getElement("photo-remark"));

const getIds = (findings) => findings.map((finding) => finding.id);
const getReported = (findings) => findings.filter((finding) => !finding.isRejected);

function renderClassOptions(select, selectedLabel) {
  const labels = new Set([...CLASS_NAMES, ...viewer.view.lookedFor]);
  const createOption = (label) =>
    createHtml(
      "option",
      { value: label, selected: label === selectedLabel },
      formatClassName(label),
    );
  setChildren(select, [...labels].map(createOption));
}

/** A menu that confirms a condition state, and a button that confirms the suggested one. */
function createStateControls({ confirmedState, suggestedState }, confirmState) {
  const options = Object.keys(survey.overview.stateNames).map((state) => {
    const selected = Number(state) === confirmedState;
    return createHtml("option", { value: state, selected }, formatState(state));
  });
  const onchange = ({ target }) => confirmState(target.value ? Number(target.value) : null);
  const canConfirm = confirmedState === null && suggestedState !== null;
  return [
    createHtml(
      "select",
      { "aria-label": translate("State"), onchange },
      createHtml("option", { value: "" }, translate("Not confirmed")),
      options,
    ),
    canConfirm &&
      createButton(translate("Confirm {state}", { state: formatState(suggestedState) }), () =>
        confirmState(suggestedState),
      ),
  ];
}

/** Rejects `findings` or, if all are rejected already, restores them. */
function toggleRejection(findings) {
  const reported = getReported(findings);
  if (reported.length > 0 && viewer.view.isSurface) rejectMergedFindings(reported);
  else if (reported.length > 0) submitPhotoEdit("reject", { findings: getIds(reported) });
  else if (findings.length > 0) submitPhotoEdit("restore", { findings: getIds(findings) });
}

/** Rejects findings of a surface in every photo that shows them. */
function rejectMergedFindings(findings) {
  const sources = findings.flatMap((finding) => finding.sources);
  const edits = [...Map.groupBy(sources, ([photo]) => photo)].map(([photo, group]) => ({
    action: "reject",
    photo,
    findings: group.map(([, id]) => id),
  }));
  submitEdit({ action: "batch", edits });
}

function confirmStates(findings, getState) {
  const createEdit = (id, state) => ({ action: "finding_state", states: { [id]: state } });
  if (findings.length > 0) submitEdit(createFindingEdit(findings, getState, null, createEdit));
}

function joinSelection() {
  if (viewer.view.isSurface) return showToast(MOSAIC_HINT);
  const findings = getIds(getReported(viewer.selection));
  if (findings.length < 2) return showToast(translate("Select at least two cracks to join."), true);
  submitPhotoEdit("join", { findings }, { shouldSelect: true });
}

const getUnconfirmed = (findings) =>
  getReported(findings).filter((f) => f.confirmedState === null && f.suggestedState !== null);

function confirmSuggestedStates() {
  confirmStates(getUnconfirmed(viewer.selection), (finding) => finding.suggestedState);
}

/** Marks the open photo as reviewed, and opens the next one that is not. */
async function markReviewedAndAdvance() {
  const { view, sequence } = viewer;
  if (view.isSurface) return;
  const outcome = await submitPhotoEdit("reviewed", { is_reviewed: true });
  if (!outcome || view !== viewer.view) return;
  const index = sequence.indexOf(view);
  const candidates = [...sequence.slice(index + 1), ...sequence.slice(0, index)];
  const next = candidates.find((photo) => !photo.isReviewed);
  if (next) viewer.open(next, { sequence });
  else showToast(translate("Every photo in this list is reviewed."));
}

function renderFindingForm(finding) {
  const { id, view } = finding;
  const key = `${id} ${view.name}`;
  const bindField = (field, value, createEdit) =>
    field.bind(key, value, (text) => createFindingEdit([finding], () => text, "", createEdit));
  getElement("gauge-row").hidden = Boolean(finding.box);
  getElement("label-row").hidden = !finding.box || view.isSurface;
  const reading = finding.isGauged ? finding.width : "";
  bindField(gaugeField, reading, (id, width) => ({ action: "gauge", finding: id, width }));
  bindField(findingRemarkField, finding.remark, (id, text) => ({
    action: "remark",
    finding: id,
    text,
  }));

  const labelSelect = getElement("box-label");
  renderClassOptions(labelSelect, finding.label);
  labelSelect.onchange = () => {
    submitPhotoEdit("defect", { finding: id, label: labelSelect.value, box: finding.box });
    viewer.stage.element.focus();
  };
  const confirmState = (state) => confirmStates([finding], () => state);
  setChildren(getElement("finding-state"), createStateControls(finding, confirmState));
}

function renderSelectionForm() {
  const { selection } = viewer;
  const reported = getReported(selection);
  const single = selection.length === 1 ? reported[0] : null;
  getElement("finding-form").hidden = !single;
  if (single) renderFindingForm(single);

  getElement("reject-selection").hidden = reported.length === 0;
  getElement("restore-selection").hidden = reported.length > 0;
  getElement("join-selection").hidden =
    reported.length < 2 || viewer.view.isSurface || reported.some(({ box }) => box);
  getElement("confirm-selection").hidden = single || getUnconfirmed(selection).length === 0;

  const corners = single?.box && !viewer.view.isSurface ? getBoxCorners(single.box) : [];
  const handles = corners.map((corner, index) =>
    createMarker(corner, "", { "data-corner": index }),
  );
  setChildren(getElement("stage-handles"), handles);
}

function renderPhotoForm() {
  const { view } = viewer;
  const createEdit = (text) => ({ action: "remark", photo: view.name, text });
  photoRemarkField.bind(view.name, view.remark, createEdit);
  getElement("is-reviewed").checked = view.isReviewed;

  const selectAll = getElement("viewer-findings").querySelector("th input");
  selectAll.checked = viewer.selection.length === view.findings.length;

  const photos = view.photoNames?.map((name) => survey.viewsByName.get(name)) ?? [view];
  const decisions = photos
    .flatMap((photo) => photo.decisions)
    .filter(({ action }) => action !== "reviewed")
    .reverse();
  const history = getElement("photo-history");
  history.hidden = decisions.length === 0;
  history.firstElementChild.textContent = view.isSurface
    ? translate("Edits to its photos: {count}", { count: decisions.length })
    : translate("Edits to this photo: {count}", { count: decisions.length });
  const columns = [
    view.isSurface && { title: "", renderCell: ({ photo }) => photo.split("/").at(-1) },
    { title: "", className: "remark", renderCell: describeDecision },
    WITHDRAW_COLUMN,
  ].filter(Boolean);
  renderTable(history.querySelector("table"), columns, decisions);
}

const WITHDRAW_COLUMN = {
  title: "",
  className: "number",
  renderCell: ({ id }) =>
    createButton(translate("Withdraw"), () => submitEdit({ action: "withdraw", decision_id: id })),
};

viewer.columns.unshift({
  title: createHtml("input", {
    type: "checkbox",
    "aria-label": translate("Select all"),
    onchange: ({ target }) => viewer.select(target.checked ? getIds(viewer.view.findings) : []),
  }),
  renderCell: ({ id }) =>
    createHtml("input", {
      type: "checkbox",
      "aria-label": translate("Select {id}", { id }),
      checked: viewer.selectedIds.has(id),
      onchange: () => toggleSelection(id),
    }),
});
viewer.columns.push({
  title: "",
  className: "row-action",
  renderCell: (finding) =>
    createButton(finding.isRejected ? "↺" : "✕", () => toggleRejection([finding]), {
      title: finding.isRejected ? translate("Restore") : translate("Reject"),
    }),
});

/** Wraps a shortcut, so that holding its key down acts once. */
const ignoreRepeats = (action) => (event) => event.repeat || action();

const toggleSelectionRejection = () => toggleRejection(viewer.selection);
Object.assign(viewer.shortcuts, {
  a: () => viewer.select(getIds(getReported(viewer.view.findings))),
  c: ignoreRepeats(confirmSuggestedStates),
  j: ignoreRepeats(joinSelection),
  r: ignoreRepeats(markReviewedAndAdvance),
  x: ignoreRepeats(toggleSelectionRejection),
  delete: ignoreRepeats(toggleSelectionRejection),
  backspace: () => toolbox.removeDraftPoint(),
  "?": () => getElement("shortcut-help").togglePopover(),
});
getElement("reject-selection").onclick = toggleSelectionRejection;
getElement("restore-selection").onclick = toggleSelectionRejection;
getElement("join-selection").onclick = joinSelection;
getElement("confirm-selection").onclick = confirmSuggestedStates;
getElement("review-and-advance").onclick = markReviewedAndAdvance;
getElement("is-reviewed").onclick = (event) => {
  event.preventDefault(); // The box changes when the edit is saved.
  submitPhotoEdit("reviewed", { is_reviewed: !viewer.view.isReviewed });
};

viewer.addEventListener("open", () => {
  const select = getElement("new-box-label");
  renderClassOptions(select, select.value || "spalling");
});
viewer.addEventListener("render", () => {
  renderSelectionForm();
  renderPhotoForm();
});
