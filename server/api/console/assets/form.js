// The query form, to and from the parameters that the page's URL shares with /lookup.

import { byId, element, fillSelect } from "./dom.js";

const WINDOW_FIELDS = ["from", "to", "tz"];
const RANGE_FIELDS = { prefix: "Or a prefix", start: "Or from", end: "Up to" };

let filters = [];

function keyField(label, name, value, placeholder = "") {
  return element("label", {}, label, element("input", { name, value: value ?? "", placeholder }));
}

function showKeys(table, params) {
  const by = byId("by").value;
  const values = params.getAll("key");
  const typeOf = (name) => table.columns.find((column) => column.name === name)?.type;
  const placeholder = (name) => (isBound(table) ? "the token's key" : typeOf(name));
  const fields = (by ? [by] : table.key).map((name, at) => keyField(name, "key", values[at], placeholder(name)));
  if (table.sorted.includes(by)) {
    fields.push(...Object.entries(RANGE_FIELDS).map(([name, label]) => keyField(label, name, params.get(name))));
  }
  byId("keys").replaceChildren(...fields);
}

function showFilters() {
  const chip = (text) => {
    const remove = () => {
      filters = filters.filter((other) => other !== text);
      byId("where").focus();
      byId("query").requestSubmit();
    };
    const button = element("button", { type: "button", ariaLabel: `Remove filter ${text}`, onclick: remove }, text);
    return element("li", {}, button);
  };
  byId("filters").replaceChildren(...filters.map(chip));
}

/** Whether the token is bound to one key, which is then implied. */
export const isBound = (table) => table.rows === undefined;

export function focusKey() {
  const input = byId("keys").querySelector("input");
  input?.focus();
  input?.select();
}

export function showForm(tables, table, params) {
  const focused = [...byId("keys").querySelectorAll("input")].indexOf(document.activeElement);
  const indexed = isBound(table) ? [] : [...new Set([...table.secondary, ...table.sorted])];
  fillSelect(byId("table"), tables.map(({ name }) => [name, name]), table.name);
  fillSelect(byId("by"), [["", table.key.join(", ")], ...indexed.map((name) => [name, name])], params.get("by"));
  byId("by-field").hidden = indexed.length === 0;
  showKeys(table, params);
  byId("keys").querySelectorAll("input")[focused]?.focus();

  for (const name of WINDOW_FIELDS) {
    byId(name).value = params.get(name) ?? "";
    byId(name).parentElement.hidden = !table.time;
  }
  const example = (time) => (time === undefined ? "YYYY-MM-DD" : String(time).split("T")[0]);
  byId("from").placeholder = example(table.time_span?.first);
  byId("to").placeholder = example(table.time_span?.last);
  byId("shown").value = params.getAll("columns").join(",");
  byId("where").value = "";
  filters = params.getAll("where");
  showFilters();
}

export function readForm() {
  const params = new URLSearchParams({ table: byId("table").value });
  if (byId("by").value) params.set("by", byId("by").value);
  const inputs = [...byId("keys").querySelectorAll("input")];
  const hasKey = inputs.some((input) => input.name === "key" && input.value);
  for (const input of inputs) {
    if (input.name === "key" ? hasKey : input.value) params.append(input.name, input.value);
  }
  for (const name of WINDOW_FIELDS) {
    if (byId(name).value.trim()) params.set(name, byId(name).value.trim());
  }
  if (byId("shown").value.trim()) params.set("columns", byId("shown").value.trim());
  for (const filter of new Set([...filters, byId("where").value.trim()])) {
    if (filter) params.append("where", filter);
  }
  return params;
}
