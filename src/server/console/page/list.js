// The rows of a list. They are redrawn as the data changes, and keep the owner's place.

import { el } from "./dom.js";
import { fullTime, shortTime } from "./format.js";
import { Panel } from "./panel.js";
import { Place } from "./place.js";

export class List {
  #panel = new Panel(el("div.rows"));
  #listing;
  #wasHidden = false;
  node = this.#panel.node;
  place;

  /** Names the list that is shown from now on. Returns whether that is another one than before. */
  switchTo(listing) {
    const isNew = listing !== this.#listing;
    if (isNew) this.place = new Place(this.node, listing);
    // A narrow window hides the list while an item is open, and a hidden list forgets how far it was scrolled.
    else if (this.#wasHidden) this.place.restore();
    this.#listing = listing;
    this.#wasHidden = !this.node.checkVisibility();
    return isNew;
  }

  async load(loading, draw) {
    const { place } = this;
    let isRedrawn = false;
    await this.#panel.load(loading, (data) => {
      place.remember();
      isRedrawn = true;
      return draw(data);
    });
    if (isRedrawn && place === this.place) place.restore();
  }
}

/** One line of a list. It leads to `href`, or holds a `checkbox`. */
export function row({ key, href, checkbox, party, time, title, summary, badges, isUnread, isSelected }) {
  return el(
    `${checkbox ? "label" : "a"}.row${isUnread ? ".unread" : ""}`,
    { href: !checkbox && href, "data-key": key, "aria-current": isSelected },
    checkbox,
    isUnread && el("span.unread-mark", { role: "img", "aria-label": "Unread", title: "Unread by the agent" }),
    el("bdi.party", party),
    el("time", { datetime: time, title: fullTime(time) }, shortTime(time)),
    el("bdi.title", title),
    summary && el("bdi.summary", summary),
    el("span.badges", badges),
  );
}

/** Puts a newly opened item at its top and gives it the focus, so that the arrow keys and Space scroll it. */
export function reveal(detail) {
  detail.scrollTop = 0;
  if (!document.activeElement.matches("input, textarea"))
    detail.querySelector(".sheet")?.focus({ preventScroll: true });
}
