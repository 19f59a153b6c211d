// DOM construction. Text always enters the page as a text node, never as markup.
"use strict";

const getElement = (id) => document.getElementById(id);

/** Sets attributes and event handlers, and appends children. Skips false, null and undefined. */
function populateElement(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child || child === 0) element.append(child);
  return element;
}

const createHtml = (tag, attributes = {}, ...children) =>
  populateElement(document.createElement(tag), attributes, children);

const createSvg = (tag, attributes = {}, ...children) =>
  populateElement(
    document.createElementNS("http://www.w3.org/2000/svg", tag),
    attributes,
    children,
  );

function setChildren(element, ...children) {
  element.replaceChildren();
  return populateElement(element, {}, children);
}

/** Like setChildren, and hides the element unless `isVisible`. */
function setOptionalChildren(element, isVisible, ...children) {
  element.hidden = !isVisible;
  setChildren(element, children);
}

const createButton = (text, onclick, attributes = {}) =>
  createHtml("button", { type: "button", onclick, ...attributes }, text);

const createBadge = (text, style = "") => createHtml("span", { class: `badge ${style}` }, text);

const createSwatch = (color, style = "") =>
  createHtml("i", { class: `swatch ${style}`, style: `--color:${color}` });

/** Returns attributes that let an element be activated by a click or by the Enter key. */
const createActivationAttributes = (onActivate) => ({
  tabindex: 0,
  onclick: (event) => event.target.closest("button, input, select") || onActivate(event),
  onkeydown: (event) => {
    if (event.key !== "Enter" || event.target !== event.currentTarget) return;
    event.preventDefault();
    onActivate(event);
  },
});

/** Fills a description list from [term, value] pairs, omitting those without a value. */
function renderFacts(list, facts) {
  const createFact = ([term, value]) =>
    createHtml("div", {}, createHtml("dt", {}, term), createHtml("dd", {}, value));
  setChildren(list, facts.filter(([, value]) => value).map(createFact));
}

/** Fills a table. A column is {title, renderCell, className?, headerAttributes?}. */
function renderTable(table, columns, items, getRowAttributes = () => ({})) {
  const createHeader = ({ title, className, headerAttributes }) =>
    createHtml("th", { class: className, ...headerAttributes }, title);
  const createRow = (item) =>
    createHtml(
      "tr",
      getRowAttributes(item),
      columns.map((column) =>
        createHtml("td", { class: column.className }, column.renderCell(item)),
      ),
    );
  table.hidden = items.length === 0;
  return setChildren(
    table,
    createHtml("thead", {}, createHtml("tr", {}, columns.map(createHeader))),
    createHtml("tbody", {}, items.map(createRow)),
  );
}

/** Pagination controls for a long list, with a caption that states the range shown. */
class Paginator {
  offset = 0;

  constructor(element, pageSizes, onChange) {
    Object.assign(this, { element, pageSizes, onChange, pageSize: pageSizes[0] });
  }

  /** Renders the controls and returns the current page. `caption` describes all of `items`. */
  getPage(items, caption) {
    if (this.offset >= items.length) this.offset = 0;
    const page = items.slice(this.offset, this.offset + this.pageSize);
    const range = {
      first: formatInteger(this.offset + 1),
      last: formatInteger(this.offset + page.length),
      total: caption,
    };
    const isPartial = page.length < items.length;
    const text = isPartial ? translate("Showing {first} to {last} of {total}", range) : caption;
    const controls = items.length > this.pageSizes[0] && this.#createControls(items.length);
    setChildren(this.element, createHtml("span", {}, text), controls);
    return page;
  }

  #createControls(itemCount) {
    const update = (changes) => Object.assign(this, changes).onChange();
    const createStepButton = (text, offset) =>
      createButton(text, () => update({ offset }), { disabled: offset < 0 || offset >= itemCount });
    const options = this.pageSizes.map((size) =>
      createHtml(
        "option",
        { value: size, selected: size === this.pageSize },
        translate("{count} per page", { count: formatInteger(size) }),
      ),
    );
    const onchange = (event) => update({ pageSize: Number(event.target.value), offset: 0 });
    return createHtml(
      "span",
      {},
      createHtml("select", { "aria-label": translate("Page size"), onchange }, options),
      createStepButton(translate("Previous"), this.offset - this.pageSize),
      createStepButton(translate("Next"), this.offset + this.pageSize),
    );
  }
}
