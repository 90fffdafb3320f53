// The file that `report --html` and `diff --html` write.
import { chooser, element, fill, listenForSearchKey } from './dom.js';
import { Explorer } from './explorer.js';
import { Profile } from './profile.js';
import { noteList, verdictSection } from './verdict.js';

/** @typedef {{axis?: string, type?: string}} Choice */

/** @type {{summary: string, axes: AxisData[], diff?: Diff, first?: Choice}} */
const data = JSON.parse(document.getElementById('data')?.textContent ?? '');
const axisNames = data.axes.map(axis => axis.name);
const main = element('main');
/** @type {Explorer | undefined} */
let explorer;

/** Shows the axis and the type of those names, or else the first ones. @param {Choice} choice */
function show({ axis: axisName = '', type: typeName = '' }) {
	const axisIndex = Math.max(axisNames.indexOf(axisName), 0),
		axis = data.axes[axisIndex];
	const typeNames = axis.types.map(type => type.name);
	const typeIndex = typeNames.includes(typeName) ? typeNames.indexOf(typeName) : axis.defaultType;
	const focused = document.activeElement?.getAttribute('name');

	explorer = new Explorer(new Profile(axis, typeIndex), { state: { ...explorer?.state, zoom: [] } });
	explorer.query.before(
		chooser('Axis', axisNames, axisIndex, index => show({ axis: axisNames[index] })),
		chooser('Type', typeNames, typeIndex, index => show({ axis: axis.name, type: typeNames[index] })),
	);
	fill(main, explorer.element);
	explorer.flame.fitWidth();
	document.getElementsByName(focused ?? '')[0]?.focus();
	return explorer;
}

function heading() {
	const [title, ...lines] = data.summary.trimEnd().split('\n');

	document.title = `${data.diff ? data.diff.verdict : title} · Witness`;
	if (!data.diff) return element('header', {}, element('h1', {}, title), noteList(lines));
	return element(
		'header',
		{},
		verdictSection(data.diff, (finding, name) => show(finding).find(name)),
		noteList([title, ...lines]),
	);
}

document.body.append(heading(), main);
if (data.axes.length) {
	show(data.first ?? data.diff?.findings[0] ?? {});
	listenForSearchKey();
}
