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
    const focused = this.node.contains(document.activeElement) ? document.activeElement : null;
    fill(this.node, draw(data));
    if (focused) this.#successorOf(focused)?.focus({ preventScroll: true });
  }

  /** The element that gets the focus back after a redraw. An editor's successor is the editor of the same text. */
  #successorOf(focused) {
    if (focused.isConnected) return focused;
    const name = ["data-key", "data-unsent"].find((name) => focused.hasAttribute(name));
    const successor = name && this.node.querySelector(`[${name}="${CSS.escape(focused.getAttribute(name))}"]`);
    return successor ?? this.node.closest(".sheet");
  }

  /** Shows what `loading` gives, or why it failed, unless something newer was asked for meanwhile. */
  async load(loading, draw) {
    const generation = ++this.#generation;
    try {
      const data = await loading;
      if (generation === this.#generation) this.show(data, draw);
    } catch ({ code, message, remedy }) {
      // While the daemon is away the banner says so, and what was loaded stays readable.
      if (code === "unreachable" && this.#shown) return;
      if (generation === this.#generation) this.show({ message, remedy }, problem);
    }
  }
}
