/**
 * The features that only some delegations use. One root in 23 has each of them. 23 is prime, so in a long run
 * each feature meets every other choice: children, approvals, the new agent and the chat.
 *
 * - `calls(order, agent)` gives further tool calls for the second step.
 * - `moreReplies` is the number of further model calls, which the tree's budget must allow.
 * - With `isAttended`, the host answers the delegation's requests.
 * - With `writesFile`, the delegation leaves `EXTRA_FILE`.
 */
const PERIOD = 23;

export const EXTRA_FILE = 'extra.txt';

/** The command sleeps between its changes and its end, so that some faults come at that moment. */
const commandFor = (order) =>
  `echo shell-$RANDOM$RANDOM >> ${EXTRA_FILE} && rm orders/${order}.txt && sleep 3 && cat ${EXTRA_FILE}`;

export const VARIANTS = [
  { name: 'Bash', writesFile: true, calls: (order) => [['Bash', { command: commandFor(order) }]] },
  { name: 'workspace tool', writesFile: true, calls: (order) => [['stamp', { order }]] },
  { name: 'picture', calls: (order) => [['photo', { order }]] },
  { name: 'steer' },
  { name: 'compaction', moreReplies: 1 },
  { name: 'call as text', moreReplies: 1 },
  { name: 'question', isAttended: true, calls: () => [['ask_caller', { question: 'Which account?' }]] },
  { name: 'denial', isAttended: true, calls: (order, agent) => [[agent.chargeTool, { order, again: true }]] },
  { name: 'watch' },
  { name: 'HTTP' },
];

/** A child has no variant, because its order is not a number. */
export const variantOf = (order) => VARIANTS[Number(order) % PERIOD] ?? {};
export const uses = (order, name) => variantOf(order).name === name;

/** What a variant shows the model has one of these labels, and the model's answer quotes all that it saw. */
export const quotesIn = (text) =>
  text.match(/\b(shell|stamp|photo|steer|summary|answer|denial)-[\w-]+/g) ?? [];

/** A GIF of one pixel, with the label in a comment. */
export function pictureOf(label) {
  const [header, pixel] = ['47494638396101000100800000000000ffffff', '002c00000000010001000002024401003b'];
  const comment = Buffer.from([0x21, 0xfe, label.length, ...Buffer.from(label)]);
  return Buffer.concat([Buffer.from(header, 'hex'), comment, Buffer.from(pixel, 'hex')]);
}
