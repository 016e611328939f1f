// Draws descriptions of elements. All text reaches the page through here, and only as text.

/** @typedef {{ tag: string, props: Record<string, any>, children: Content[] }} Tag */
/** @typedef {Tag | string | false | null | undefined | Contents} Content */
/** @typedef {{ [index: number]: Content, length: number }} Contents */

/** What hides, or reorders its neighbours. Tabs, line feeds and the joiners of scripts stay. */
const UNPRINTABLE = /(?![\t\n\u200c]|\u200d)[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu;

const SVG_TAGS = ["svg", "g", "path", "rect", "text", "title"];

/** @type {WeakMap<Node, string>} */
const identities = new WeakMap();
/** @type {WeakMap<Node, Tag["props"]>} */
const drawnProps = new WeakMap();

/**
 * Describes an element. Props are attributes, except for `on…` handlers, `style` (an object),
 * `key`, which tells the element from its siblings between drawings, and `current`, which is what a
 * control is set to.
 * @param {string} selector A tag name and classes, as in `p.note`.
 * @param {Tag["props"]} props
 * @param {Content[]} children
 * @returns {Tag}
 */
export function h(selector, props = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  return { tag, props: { class: classes.join(" ") || null, ...props }, children };
}

/**
 * Makes `parent` show `content`, changing only what differs. So a live update leaves focus,
 * selection, scrolling, typed text and opened sections as they are.
 * @param {HTMLElement} parent
 * @param {Content[]} content
 */
export function draw(parent, ...content) {
  const focused = document.activeElement;
  const hadFocus = parent.contains(focused);
  patchChildren(parent, content);
  // An element loses focus when it is moved, or removed.
  if (hadFocus && focused instanceof HTMLElement && focused !== document.activeElement) {
    (focused.isConnected ? focused : parent).focus({ preventScroll: true });
  }
}

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * @param {HTMLElement} parent
 * @param {Content[]} content
 */
function patchChildren(parent, content) {
  const wanted = identify(flatten(content));
  /** @type {Map<string, Node>} */
  const kept = new Map();
  for (const node of [...parent.childNodes]) {
    const identity = identities.get(node);
    if (identity && wanted.has(identity)) kept.set(identity, node);
    else node.remove();
  }

  let next = parent.firstChild;
  for (const [identity, child] of wanted) {
    const node = kept.get(identity) ?? (typeof child === "string" ? new Text() : create(child.tag));
    identities.set(node, identity);
    if (typeof child === "string") patchText(node, child);
    else patchElement(/** @type {HTMLElement} */ (node), child);
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/**
 * @param {Content} content
 * @returns {(Tag | string)[]}
 */
function flatten(content) {
  if (!content) return [];
  if (typeof content === "string" || "tag" in content) return [content];
  return Array.from(content).flatMap(flatten);
}

/**
 * Names each child by its tag, its key or else its classes, and its place among such siblings.
 * @param {(Tag | string)[]} children
 */
function identify(children) {
  /** @type {Map<string, number>} */
  const seen = new Map();
  return new Map(
    children.map((child) => {
      const kind =
        typeof child === "string" ? "" : `${child.tag} ${child.props.key ?? child.props.class}`;
      const place = seen.get(kind) ?? 0;
      seen.set(kind, place + 1);
      return [`${place} ${kind}`, child];
    }),
  );
}

/**
 * @param {Node} node
 * @param {string} text
 */
function patchText(node, text) {
  const shown = printable(text);
  if (node.nodeValue !== shown) node.nodeValue = shown;
}

/**
 * @param {HTMLElement} element
 * @param {Tag} tag
 */
function patchElement(element, { props, children }) {
  const before = drawnProps.get(element) ?? {};
  drawnProps.set(element, props);
  for (const name of Object.keys({ ...before, ...props })) {
    const value = props[name];
    if (name === "key" || name === "current" || value === before[name]) continue;
    if (name === "style") Object.assign(element.style, value);
    else if (name.startsWith("on")) Object.assign(element, { [name]: value });
    else if (value === false || value == null) element.removeAttribute(name);
    else element.setAttribute(name, value === true ? "" : printable(String(value)));
  }
  patchChildren(element, children);
  const control = /** @type {HTMLInputElement} */ (element);
  if (typeof props.current === "boolean") control.checked = props.current;
  // What is being typed may be ahead of what was drawn.
  else if (props.current !== undefined && control !== document.activeElement)
    control.value = props.current;
}

/** @param {string} tag */
function create(tag) {
  return SVG_TAGS.includes(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
}

/** @param {string} text */
function printable(text) {
  return text.replace(UNPRINTABLE, (char) => `\\u{${char.codePointAt(0)?.toString(16)}}`);
}
