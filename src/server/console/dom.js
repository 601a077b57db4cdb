// Builds elements. A cloud's users choose names, so a string only ever becomes text.

// Controls, bidirectional overrides, zero-width characters and line separators.
const UNSEEN = /([\p{Cc}\p{Cf}\p{Zl}\p{Zp}])/gu;

const code = (char) => `U+${char.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}`;

/** For places that cannot hold an element, such as an option or the title. */
export const plain = (text) => text.replace(UNSEEN, (char) => `<${code(char)}>`);

function nodes(child) {
  if (child instanceof Node) return [child];
  const parts = String(child).split(UNSEEN);
  return parts.map((part, at) => (at % 2 ? el("span", { class: "escape" }, code(part)) : part));
}

export const isPresent = (value) => value != null && value !== false && value !== "";

/** Replaces the children. Arrays are flattened, and what is absent is left out. */
export function fill(element, ...children) {
  const content = new DocumentFragment();
  for (const child of children.flat(Infinity).filter(isPresent)) content.append(...nodes(child));
  element.replaceChildren(content);
  return element;
}

export function el(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (isPresent(value)) element.setAttribute(name, value === true ? "" : plain(String(value)));
  }
  return fill(element, children);
}
