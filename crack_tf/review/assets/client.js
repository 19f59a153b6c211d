// The connection to the editor's server. Requests run one at a time, in order.
"use strict";

const IDLE_POLL_INTERVAL_MS = 1500;
const BUSY_POLL_INTERVAL_MS = 300;

/** Dispatches "status" when `status`, `isConnected` or `pendingCount` changes. */
class EditorClient extends EventTarget {
  /** The server's revision that the page shows. */
  revision = 0;
  status = { canUndo: false, canRedo: false, isUpdating: false, outputError: null };
  isConnected = true;
  pendingCount = 0;
  #queue = Promise.resolve();
  #pollTimeout = null;

  /** Sends an edit. Resolves to the server's outcome, or rejects with a message for the user. */
  async sendEdit(edit) {
    this.pendingCount++;
    this.dispatchEvent(new Event("status"));
    try {
      return await this.#enqueue(() => this.#synchronize("api/edit", { edit }));
    } finally {
      this.pendingCount--;
      this.dispatchEvent(new Event("status"));
      this.#schedulePoll();
    }
  }

  /** Fetches what other tabs and the background writer have changed. */
  async poll() {
    // A failure shows as `isConnected`.
    await this.#enqueue(() => this.#synchronize("api/changes", {})).catch(() => {});
    this.dispatchEvent(new Event("status"));
    this.#schedulePoll();
  }

  /** Posts JSON outside the queue, and resolves to the reply, which may have an `error`. */
  async post(path, body) {
    try {
      const response = await fetch(path, {
        method: "POST",
        headers: { "Content-Type": "application/json" },
        body: JSON.stringify(body),
      });
      // After a restart on the same port, the server answers but refuses this page's token.
      this.isConnected = response.status !== 403;
      if (this.isConnected) return await response.json();
    } catch {
      this.isConnected = false;
    }
    return { error: translate("Not saved: the editor's server is not responding.") };
  }

  async #synchronize(path, body) {
    const { changes, outcome, error } = await this.post(path, { ...body, revision: this.revision });
    if (changes) {
      await Promise.all(
        changes.views
          .filter((entry) => entry.name === viewer.view?.name)
          .map((entry) => loadGeometry(entry.geometry)),
      );
      this.revision = changes.revision;
      this.status = changes.status;
      if (changes.views.length || changes.overview) survey.update(changes.views, changes.overview);
    }
    if (error) throw new Error(error);
    return outcome;
  }

  #enqueue(task) {
    const result = this.#queue.then(task);
    this.#queue = result.catch(() => {});
    return result;
  }

  #schedulePoll() {
    clearTimeout(this.#pollTimeout);
    const isBusy = this.isConnected && this.status.isUpdating;
    const interval = isBusy ? BUSY_POLL_INTERVAL_MS : IDLE_POLL_INTERVAL_MS;
    this.#pollTimeout = setTimeout(() => this.poll(), interval);
  }
}

const client = new EditorClient();
