// A table under its filters. Filtering redraws only the table, so the focus stays in its field.
//
// A view has a `title`, the API's `resource` or its own `items`, a `noun`, `fields`, `columns` and
// an `empty` text. The API applies the filters, unless the view has `matches`.

import { get } from "./api.js";
import { el, fill } from "./dom.js";
import { asOffered, filterForm } from "./filters.js";
import { number } from "./format.js";
import { address } from "./route.js";
import { failure, state, table } from "./widgets.js";

// A browser takes seconds to lay out thousands of rows.
const FIRST_ROWS = 500;

export async function listing(view, region, route, page) {
  const read = (resource, query) => get(["regions", route.region, resource], page.signal, query);
  const all = view.items ?? await read(view.resource);
  if (!all.length) return state(`No ${view.noun}`, el("p", {}, view.empty));

  const fields = await view.fields(all, read);
  const columns = view.columns(region);
  const count = el("p", { class: "count", role: "status" });
  const results = el("div", { class: "results" });

  function draw(items, limit) {
    const total = number(all.length);
    fill(count, `Showing ${number(Math.min(items.length, limit))} of ${total}`);
    if (!items.length) {
      return fill(results, state(`No ${view.noun} match`, el("p", {}, "Loosen or clear the filters.")));
    }
    const more = el("button", { type: "button", class: "more" }, `Show all ${number(items.length)}`);
    more.addEventListener("click", () => {
      const next = draw(items, Infinity).querySelector("tbody").rows[limit];
      next.tabIndex = -1;
      next.focus();
    });
    const rows = table(view.title, columns, items.slice(0, limit));
    return fill(results, rows, items.length > limit && more);
  }

  async function narrow(query) {
    if (view.matches) return all.filter((item) => view.matches(item, query));
    return Object.keys(query).length ? read(view.resource, query) : all;
  }

  let latest;
  async function show(query) {
    latest = query;
    results.setAttribute("aria-busy", "true");
    const { items, error } = await narrow(query).then((items) => ({ items }), (error) => ({ error }));
    if (query !== latest || page.signal.aborted) return;
    results.removeAttribute("aria-busy");
    if (items) return draw(items, FIRST_ROWS);
    if (error.status === 401) return page.fail(error);
    fill(count);
    fill(results, failure(error));
  }

  const first = asOffered(fields, route.query);
  const form = filterForm(fields, first, (query, isSameEdit) => {
    if (page.signal.aborted) return;
    // Back undoes a whole edit, not one keystroke.
    const hash = address({ ...route, query });
    if (hash !== location.hash) history[isSameEdit ? "replaceState" : "pushState"](null, "", hash);
    show(query);
  });
  await show(first);
  return [form, count, results];
}
