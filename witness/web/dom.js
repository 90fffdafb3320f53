// Strings among `children` become text nodes. Nothing in these modules parses HTML, so names stay text.
export function element(tag, attributes = {}, ...children) {
	const node = document.createElement(tag);

	for (const [name, value] of Object.entries(attributes)) {
		if (typeof value === 'function')
			node.addEventListener(name, value);
		else
			node.setAttribute(name, value);
	}
	node.append(...children.filter(Boolean));
	return node;
}

// A labelled drop-down list, hidden when there is nothing to choose.
export function chooser(label, options, chosen, onChoose) {
	const select = element('select', { name: label.toLowerCase(), change: () => onChoose(select.selectedIndex) },
		...options.map(text => element('option', {}, text)));
	const field = element('label', {}, label, select);

	select.selectedIndex = chosen;
	field.hidden = options.length < 2;
	return field;
}
