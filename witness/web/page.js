// The file that `report --html` and `diff --html` write. page.c says what its data holds.
import { chooser, element } from './dom.js';
import { Explorer } from './explorer.js';
import { Profile } from './profile.js';
import { noteList, verdictSection } from './verdict.js';

const data = JSON.parse(document.getElementById('data').textContent);
const axisSlot = element('span'), typeSlot = element('span');
const explorer = new Explorer(axisSlot, typeSlot);
let shownAxis;

function showAxis(index) {
	const { names, stacks, types, firstType } = data.axes[index];
	const showType = type => explorer.show(new Profile({ names, stacks, ...types[type] }));

	shownAxis = index;
	typeSlot.replaceChildren(chooser('Type', types.map(type => type.name), firstType, showType));
	showType(firstType);
}

function pickFinding(axisName, name) {
	const index = data.axes.findIndex(axis => axis.name === axisName);

	if (index < 0)
		return;
	if (index !== shownAxis) {
		axisSlot.querySelector('select').selectedIndex = index;
		showAxis(index);
	}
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
	axisSlot.append(chooser('Axis', data.axes.map(axis => axis.name), data.firstAxis, showAxis));
	showAxis(data.firstAxis);
	document.addEventListener('keydown', event => {
		if (event.key === '/' && event.target !== explorer.query) {
			event.preventDefault();
			explorer.query.focus();
		}
	});
}
