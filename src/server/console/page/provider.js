// The provider's own review queue. It costs a request there and may be slow, so it is read seldom.

import { call } from "./api.js";

const REFRESH_MS = 60_000;

export class ProviderQueue {
  items = [];
  warnings = [];
  /** Resolves once the queue has been read for the first time. */
  firstRead;
  #askedAt = -Infinity;

  /** Starts to read the queue if that is due, and calls `onRead` afterwards. */
  refreshIfDue(onRead) {
    if (Date.now() - this.#askedAt < REFRESH_MS) return;
    this.#askedAt = Date.now();
    const reading = this.#read();
    this.firstRead ??= reading;
    reading.then(onRead);
  }

  remove(id) {
    this.items = this.items.filter((item) => item.id !== id);
  }

  async #read() {
    const unread = () => ({ pending: [], warnings: ["the provider's review queue could not be read"] });
    const { pending, next_offset, warnings = [] } = await call("list_pending", { limit: 1 }).catch(unread);
    this.items = pending.filter(({ kind }) => kind === "provider_review");
    // If there is a next page, the first warning only says so.
    this.warnings = warnings.slice(next_offset ? 1 : 0);
  }
}
