// The owner's place in a list: how many pages are open, and how far it is scrolled. It outlasts a reload and Back.

export class Place {
  #key;
  #saved;

  /** `node` is the element that scrolls, and `listing` names the list that it shows. */
  constructor(node, listing) {
    this.node = node;
    this.#key = `restante-place ${listing}`;
    this.#saved = JSON.parse(sessionStorage.getItem(this.#key)) ?? { depth: 1 };
    node.onscroll = null;
  }

  get depth() {
    return this.#saved.depth;
  }

  set depth(depth) {
    this.#save({ depth });
  }

  /** Scrolls to the row that was at the top, which keeps the rows still when new ones arrive above them. */
  restore() {
    if (!this.node.checkVisibility()) return;
    const { key, offset, scrollTop = 0 } = this.#saved;
    const row = scrollTop > 0 && this.#rows().find((row) => row.dataset.key === key);
    this.node.scrollTop = row ? this.node.scrollTop + this.#offsetOf(row) - offset : scrollTop;
    this.node.onscroll = () => this.remember();
  }

  /** Does nothing before the first `restore`, while the node may still show another list. */
  remember() {
    if (!this.node.onscroll || !this.node.checkVisibility()) return;
    const row = this.#rows().find((row) => this.#offsetOf(row) >= 0);
    if (row) this.#save({ key: row.dataset.key, offset: this.#offsetOf(row), scrollTop: this.node.scrollTop });
  }

  #rows() {
    return [...this.node.querySelectorAll(".row")];
  }

  #offsetOf(row) {
    return row.getBoundingClientRect().top - this.node.getBoundingClientRect().top;
  }

  #save(changes) {
    sessionStorage.setItem(this.#key, JSON.stringify(Object.assign(this.#saved, changes)));
  }
}
