/**
 * Strings among `children` become text nodes. Nothing in these modules parses HTML, so names stay text.
 * An attribute that is a function listens for that event, and one that is false or undefined is left out.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | number | boolean | undefined | ((event: any) => void)>} attributes
 * @param {Child[]} children
 */
export function element(tag, attributes = {}, ...children) {
	const node = document.createElement(tag);

	for (const [name, value] of Object.entries(attributes)) {
		if (typeof value === 'function') node.addEventListener(name, value);
		else if (value !== false && value !== undefined) node.setAttribute(name, value === true ? '' : String(value));
	}
	return fill(node, ...children);
}

/**
 * Replaces an element's children.
 * @template {Element} Parent
 * @param {Parent} parent
 * @param {Child[]} children
 */
export function fill(parent, ...children) {
	parent.replaceChildren(.../** @type {(Node | string)[]} */ (children.filter(Boolean)));
	return parent;
}

/**
 * A labelled drop-down list, hidden when there is nothing to choose.
 * @param {string} label
 * @param {string[]} options
 * @param {number} chosen
 * @param {(index: number) => void} onChoose
 */
export function chooser(label, options, chosen, onChoose) {
	const select = element(
		'select',
		{ name: label.toLowerCase(), change: () => onChoose(select.selectedIndex) },
		...options.map((text, index) => element('option', { selected: index === chosen }, text)),
	);

	return element('label', { hidden: options.length < 2 }, label, select);
}

/** Makes the key `/` go to the search box, except while typing. */
export function listenForSearchKey() {
	document.addEventListener('keydown', event => {
		const search = /** @type {HTMLElement | null} */ (document.querySelector('[type=search]'));

		if (event.key === '/' && search && !document.activeElement?.matches('input:not([type=checkbox]), textarea')) {
			event.preventDefault();
			search.focus();
		}
	});
}
