// The file that `report --html` and `diff --html` write. page.c says what its data holds.
import { chooser, element } from './dom.js';
import { Explorer } from './explorer.js';
import { Profile } from './profile.js';
import { noteList, verdictSection } from './verdict.js';

const data = JSON.parse(document.getElementById('data').textContent);
const axisNames = data.axes.map(axis => axis.name);
const axisChooser = chooser('Axis', axisNames, 0, index => show({ axis: axisNames[index] }));
const typeSlot = element('span');
const explorer = new Explorer(axisChooser, typeSlot);

// Shows the axis and the type of those names, or else the first ones.
function show({ axis: axisName, type: typeName }) {
	const axisIndex = Math.max(axisNames.indexOf(axisName), 0);
	const { names, stacks, types, defaultType } = data.axes[axisIndex];
	const typeNames = types.map(type => type.name);
	const typeIndex = typeNames.includes(typeName) ? typeNames.indexOf(typeName) : defaultType;
	const showType = index => explorer.show(new Profile({ names, stacks, ...types[index] }));

	axisChooser.control.selectedIndex = axisIndex;
	typeSlot.replaceChildren(chooser('Type', typeNames, typeIndex, showType));
	showType(typeIndex);
}

function pickFinding(finding, name) {
	show(finding);
	explorer.find(name);
}

function heading() {
	const [title, ...lines] = data.summary.trimEnd().split('\n');

	document.title = `${data.diff ? data.diff.verdict : title} · Witness`;
	if (!data.diff)
		return element('header', {}, element('h1', {}, title), noteList(lines));
	return element('header', {}, verdictSection(data.diff, pickFinding), noteList([title, ...lines]));
}

document.body.append(heading());
if (data.axes.length) {
	document.body.append(element('main', {}, explorer.element));
	show(data.first || data.diff.findings[0] || {});
	document.addEventListener('keydown', event => {
		if (event.key === '/' && event.target !== explorer.query) {
			event.preventDefault();
			explorer.query.focus();
		}
	});
}
