// Submitting edits, the save indicator, notifications, and undo and redo.
"use strict";

const TOAST_DURATION_MS = 4000;

let toastTimeout = null;

function showToast(text, isError = false) {
  const toast = getElement("toast");
  // Outside the open dialog, the toast would be covered.
  (viewer.dialog.open ? viewer.dialog.querySelector(".stage-area") : document.body).append(toast);
  toast.className = isError ? "error" : "";
  setOptionalChildren(toast, true, text);
  clearTimeout(toastTimeout);
  toastTimeout = setTimeout(() => (toast.hidden = true), TOAST_DURATION_MS * (isError ? 2 : 1));
}

/** Sends an edit and shows any error. Resolves to its outcome, or to null if it was not saved. */
async function submitEdit(edit) {
  try {
    const outcome = await client.sendEdit(edit);
    if (getElement("toast").className === "error") getElement("toast").hidden = true;
    return outcome;
  } catch (error) {
    showToast(error.message, true);
    return null;
  }
}

/** Submits an edit to the open photo, and optionally selects the findings that it produced. */
async function submitPhotoEdit(action, values, { shouldSelect = false } = {}) {
  const { view } = viewer;
  const outcome = await submitEdit({ action, photo: view.name, ...values });
  if (outcome && shouldSelect && view === viewer.view) viewer.select(outcome.findingIds);
  return outcome;
}

/**
 * Returns an edit that sets a value, such as a remark, on each of `findings`. On a surface it goes
 * to the view that was measured, and is cleared in the others.
 *
 * `createEdit(findingId, value)` returns the edit for one photo's finding.
 */
function createFindingEdit(findings, getValue, emptyValue, createEdit) {
  const edits = findings.flatMap((finding) =>
    (finding.sources ?? [[finding.view.name, finding.id]]).map(([photo, id], index) => ({
      photo,
      ...createEdit(id, index === 0 ? getValue(finding) : emptyValue),
    })),
  );
  return edits.length === 1 && !findings[0].sources ? edits[0] : { action: "batch", edits };
}

/** Undoes or redoes an edit, and shows the photo that it concerns. */
async function stepHistory(action) {
  const outcome = await submitEdit({ action });
  if (!outcome?.action) return;
  const edit = formatList([DECISION_NAMES[outcome.action], outcome.photo]);
  const isUndo = action === "undo";
  showToast(isUndo ? translate("Undone: {edit}", { edit }) : translate("Redone: {edit}", { edit }));
  const photo = survey.viewsByName.get(outcome.photo);
  const isShown = [photo, survey.surfacesByPhotoName.get(outcome.photo)].includes(viewer.view);
  if (photo && viewer.view && !isShown) {
    viewer.open(photo, viewer.sequence.includes(photo) ? { sequence: viewer.sequence } : {});
  }
}

function describeSaveStatus() {
  if (!client.isConnected) return translate("Disconnected");
  if (client.pendingCount > 0) return translate("Saving…");
  return client.status.isUpdating ? translate("Saved; updating files…") : translate("Saved");
}

function renderSaveStatus() {
  const { isConnected, status } = client;
  const selectAll = (selector) => document.querySelectorAll(selector);
  for (const indicator of selectAll(".save-status")) indicator.textContent = describeSaveStatus();
  for (const button of selectAll(".undo")) button.disabled = !status.canUndo;
  for (const button of selectAll(".redo")) button.disabled = !status.canRedo;

  const disconnected = translate(
    "The editor's server has stopped. Earlier edits are saved. Run crack-tf review again to continue.",
  );
  const outputError =
    status.outputError &&
    translate("Edits are saved, but the files could not be updated: {error}", {
      error: status.outputError,
    });
  const alert = isConnected ? outputError : disconnected;
  for (const banner of selectAll(".alert-banner")) setOptionalChildren(banner, alert, alert);
}

/**
 * Saves a text field when it is committed. Until then, and if saving fails, renders leave the
 * typed text in place.
 */
class AutosaveField {
  static instances = [];
  isDirty = false;
  #key = null;
  #createEdit = null;

  constructor(element) {
    this.element = element;
    AutosaveField.instances.push(this);
    element.oninput = () => (this.isDirty = true);
    element.onblur = () => this.#commit();
    element.onkeydown = (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      if (viewer.dialog.open) viewer.stage.element.focus();
      else element.blur();
    };
  }

  /** Shows the saved `value` of the item `key`. `createEdit` turns typed text into an edit. */
  bind(key, value, createEdit) {
    if (key !== this.#key) this.isDirty = false;
    this.#key = key;
    this.#createEdit = createEdit;
    if (!this.isDirty) this.element.value = value ?? "";
  }

  async #commit() {
    if (!this.isDirty) return;
    const [key, text] = [this.#key, this.element.value];
    const outcome = await submitEdit(this.#createEdit(text));
    if (outcome && key === this.#key && text === this.element.value) this.isDirty = false;
  }
}

client.addEventListener("status", renderSaveStatus);
for (const action of ["undo", "redo"]) {
  for (const button of document.querySelectorAll(`.${action}`)) {
    button.onclick = () => stepHistory(action);
  }
}
addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  if (!(event.ctrlKey || event.metaKey) || isTextInput(event.target)) return;
  if (key !== "z" && key !== "y") return;
  event.preventDefault();
  const isUndo = key === "z" && !event.shiftKey;
  if (isUndo && toolbox.removeDraftPoint()) return;
  stepHistory(isUndo ? "undo" : "redo");
});
addEventListener("beforeunload", (event) => {
  const hasUnsavedText = AutosaveField.instances.some((field) => field.isDirty);
  if (hasUnsavedText || client.pendingCount > 0) event.preventDefault();
});
// The first click of a double click may put another button under the pointer, such as Restore.
addEventListener(
  "click",
  (event) => {
    const isEditButton = event.target.closest?.(":is(aside, table, #tool-options) button");
    if (event.detail > 1 && isEditButton) {
      event.preventDefault();
      event.stopPropagation();
    }
  },
  { capture: true },
);
