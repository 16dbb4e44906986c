// The mail view: a folder or a search, beside the thread that is chosen.

import { action } from "./actions.js";
import { call } from "./api.js";
import { el, fill } from "./dom.js";
import { sender, subject } from "./format.js";
import { icon } from "./icons.js";
import { List, reveal, row } from "./list.js";
import { Pages } from "./pages.js";
import { Panel } from "./panel.js";
import { backLink, badge, empty, tabs, trustBadge } from "./parts.js";
import { current, near } from "./route.js";
import { Thread } from "./thread.js";

const PAGE_SIZE = 50;

const FOLDERS = [
  { name: "Inbox", filter: { read_status: "all" }, nothing: "No mail yet" },
  { name: "Unread", filter: { read_status: "unread" }, nothing: "Nothing is unread" },
  { name: "Unanswered", query: "is:unanswered", nothing: "Nothing is unanswered" },
  { name: "Sent", filter: { direction: "outbound" }, nothing: "Nothing has been sent" },
  { name: "All", filter: { direction: "all" }, nothing: "No mail yet" },
];

const folderNamed = (name) => FOLDERS.find((folder) => folder.name === name) ?? FOLDERS[0];

export class MailView {
  #search = el("input", { id: "search", type: "search", "aria-label": "Search" });
  #mailboxes = new Panel(el("div.mailbox-choice"));
  #tabs = new Panel(el("div"));
  #list = new List();
  #detail = el("section.detail", { "aria-label": "Thread" });
  #pages;
  #thread;

  constructor() {
    const onsubmit = (event) => {
      event.preventDefault();
      location.hash = near({ query: this.#search.value.trim(), id: null });
      this.#search.blur();
    };
    const form = el("form.search", { role: "search", onsubmit }, icon("search"), this.#search, el("kbd", "/"));
    const header = el("header", this.#mailboxes.node, form, this.#tabs.node);
    this.node = el("div.split", el("section.list", { "aria-label": "Mail" }, header, this.#list.node), this.#detail);
  }

  update(route, status) {
    const showChoice = ({ mailboxes }) =>
      this.#mailboxes.show({ addresses: mailboxes.map(({ email }) => email), chosen: route.email }, mailboxChoice);
    return Promise.all([this.#updateList(route), this.#updateThread(route), status.then(showChoice)]);
  }

  #updateList({ email, folder: name, query, id }) {
    const folder = folderNamed(name);
    const listing = JSON.stringify([email, folder.name, query]);
    if (this.#list.switchTo(listing)) {
      const search = query ?? folder.query;
      const [tool, input] = search ? ["search_messages", { query: search }] : ["list_messages", folder.filter];
      this.#pages = new Pages((cursor) => call(tool, { ...input, email, cursor, limit: PAGE_SIZE }), this.#list.place);
      this.#search.value = query ?? "";
      this.#search.placeholder = `Search ${email ?? "all mail"}`;
    }
    const tab = (each) => [each.name, near({ folder: each.name, query: null, id: null }), !query && each === folder];
    this.#tabs.show(listing, () => tabs("Folders", FOLDERS.map(tab)));
    const loading = this.#pages.load().then((found) => ({ ...found, listing, id }));
    return this.#list.load(loading, ({ pages, hasMore }) => {
      const messages = pages.flat();
      if (messages.length === 0) return nothingFound(folder, query);
      return [messages.map((message) => messageRow(message, message.id === id)), hasMore && this.#moreButton()];
    });
  }

  #moreButton() {
    return action("button.more", { "data-key": "more" }, "Show older mail", () => {
      this.#list.place.depth++;
      return this.#updateList(current());
    });
  }

  #updateThread({ id, email }) {
    if (this.#thread?.id !== id || !this.#detail.hasChildNodes()) {
      this.#thread = id && new Thread({ id, email });
      const nothing = empty("mail", "No message chosen", "Reading here leaves mail unread for the agent.");
      fill(this.#detail, id ? el("div.sheet", { tabindex: "-1" }, backLink(), this.#thread.node) : nothing);
      reveal(this.#detail);
    }
    return this.#thread?.update();
  }
}

/** Takes the place of the sidebar's mailboxes in a narrow window. */
function mailboxChoice({ addresses, chosen }) {
  const onchange = ({ target }) => (location.hash = near({ email: target.value, id: null }));
  return el(
    "select",
    { "aria-label": "Mailbox", "data-key": "mailbox", onchange },
    new Option("All mailboxes", ""),
    addresses.map((address) => el("option", { selected: address === chosen }, address)),
  );
}

function nothingFound(folder, query) {
  if (!query) return empty("mail", folder.nothing, "New mail shows here as it arrives.");
  return empty("search", "Nothing matches", "Try fewer words, `from:`, `subject:`, `has:attachment` or a `prefix*`.");
}

function messageRow(message, isSelected) {
  return row({
    key: message.id,
    href: near({ id: message.id }),
    party: message.direction === "outbound" ? `To ${message.to.join(", ")}` : sender(message.header_from),
    time: message.created_at,
    title: subject(message),
    summary: message.snippet,
    badges: [
      trustBadge(message),
      message.automated && badge("plain", "Automated"),
      message.attachment_count && badge("plain", String(message.attachment_count), "file"),
      message.labels.map((label) => badge("plain", label)),
    ],
    isUnread: message.read_status === "unread",
    isSelected,
  });
}
