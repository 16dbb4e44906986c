// A listing that loads page by page. Reloading it fetches as many pages as were shown before.

export class Pages {
  /**
   * `read` takes a cursor, and gives a tool's result with `messages` and `next_cursor`.
   * `place.depth` is the number of pages to show.
   */
  constructor(read, place = { depth: 1 }) {
    this.read = read;
    this.place = place;
  }

  /** Reads on past its depth, if need be, to the page that has message `id`. */
  async load(id = undefined) {
    const pages = [];
    let cursor;
    let isFound = !id;
    do {
      const page = await this.read(cursor);
      pages.push(page.messages);
      cursor = page.next_cursor;
      isFound ||= page.messages.some((message) => message.id === id);
    } while (cursor && (pages.length < this.place.depth || !isFound));
    this.place.depth = Math.max(this.place.depth, pages.length);
    return { pages, hasMore: Boolean(cursor) };
  }
}
