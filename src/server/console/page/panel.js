// A part of the page that shows data. It is drawn again only when that data differs, so a live update leaves
// selections, open frames and half-written edits alone.

import { fill } from "./dom.js";
import { problem } from "./parts.js";

export class Panel {
  #shown;
  #generation = 0;

  constructor(node) {
    this.node = node;
  }

  show(data, draw) {
    this.#generation++;
    const fingerprint = JSON.stringify(data);
    if (fingerprint === this.#shown) return;
    this.#shown = fingerprint;
    const focused = this.node.contains(document.activeElement) && document.activeElement.dataset.key;
    fill(this.node, draw(data));
    if (focused) this.node.querySelector(`[data-key="${CSS.escape(focused)}"]`)?.focus({ preventScroll: true });
  }

  /** Shows what `loading` gives, or why it failed, unless something newer was asked for meanwhile. */
  async load(loading, draw) {
    const generation = ++this.#generation;
    try {
      const data = await loading;
      if (generation === this.#generation) this.show(data, draw);
    } catch ({ message, remedy }) {
      if (generation === this.#generation) this.show({ message, remedy }, problem);
    }
  }
}
