/**
 * A server that fails to parse a model's tool call passes it on as ordinary text. These rules tell such a
 * call from an answer that only talks about the syntax: a call has its arguments, and stands by itself.
 */
import { parseJson } from '../text/json.js';

/** How chat templates open a call, each followed by enough to show that a call really begins there. */
const MARKUP = [
  String.raw`<(?:[\w-]{1,20}:)?(?:tool_?calls?|tool_use|tool_code|function_?calls?)>\s*(?:[{[<]|[\w.-]+\s*[<({]|$(?![^]))`,
  String.raw`<function[= ][^<>\n]{1,100}>\s*(?:[{<]|$(?![^]))`,
  String.raw`<(?:[\w-]{1,20}:)?invoke name=[^<>\n]{1,100}>\s*<`,
  String.raw`\[(?:TOOL_CALLS|TOOL_REQUEST)\]\s*(?:[[{]|[\w.-]+\s*[[{])`,
  String.raw`<[|｜][^<>\n]{0,20}(?:tool[_▁](?:calls?|code)|python_(?:tag|start)|function_calls?|action_start|START_ACTION)[^<>\n]{0,30}>\s*(?:[{[<]|[\w.:-]+\s*[<({])`,
  String.raw`<start_function_call>\s*call:`,
  String.raw`(?:<\|[\w|<> ]{0,60})?to=functions\.[\w.-]+\s*(?:<\||json|code|\{)`,
].join('|');

const NAME_KEY = `["'](?:name|tool|tool_name|function|function_name|action|recipient_name)["']\\s*:\\s*`;
const ARGUMENTS_KEY = `["'](?:arguments|parameters|args|params|input|tool_input|action_input)["']\\s*:`;
/** What may stand before and between those two: brackets, the keys that wrap a call, and its ID or type. */
const WRAPPING = String.raw`(?:[[{]\s*|"(?:tool_calls?|tool_use|tool_uses|function|function_call)"\s*:\s*|"(?:type|id|index|thought)"\s*:\s*(?:"[^"\n]{0,500}"|\d+)\s*,\s*){0,12}`;

/** Words that introduce a code block as an illustration. */
const ILLUSTRATES =
  /\b(?:examples?|e\.g\.|looks? like|like (?:this|so)|such as|syntax|format|shape|would|you can)\b/i;
const ENDS_LIKE_A_CALL = /[>}\])]$/;

/**
 * `markup` is a call in a chat template's or a prompt's own notation. `json` is bare JSON that names one of the
 * tools with its arguments, which is also what an answer to a `result_schema` may look like.
 */
export function callWrittenAsText(text: string, tools: string[]): 'markup' | 'json' | undefined {
  const spoken = withoutQuotations(text.trim());
  const names = tools.map((name) => name.replace(/[^\w]/g, '\\$&')).join('|');
  const tool = tools.length > 0 ? `(?:functions\\.|default_api\\.)?(?:${names})` : '(?!)';
  if (parseJson(spoken) === undefined && hasMarkup(spoken, tool)) return 'markup';
  return hasJsonCall(spoken, tool) ? 'json' : undefined;
}

export function isCallWrittenAsText(text: string, tools: string[]): boolean {
  return callWrittenAsText(text, tools) !== undefined;
}

/** Leaves out code spans and code blocks, except a block that ends the text and is not offered as an example. */
function withoutQuotations(text: string): string {
  const pieces = text.split(/^[ \t]*```[\w-]*[ \t\r]*$/m);
  const prose = pieces.filter((_, index) => index % 2 === 0);
  const endsInBlock = pieces.length % 2 === 0 || (pieces.length > 1 && pieces.at(-1)?.trim() === '');
  const blockAt = pieces.length - 1 - (pieces.length % 2);
  const leadIn = pieces[blockAt - 1]?.trim().split('\n').at(-1) ?? '';
  const block = endsInBlock && !ILLUSTRATES.test(leadIn) ? (pieces[blockAt] ?? '') : '';
  return `${prose.join('\n').replace(/`[^`\n]*`/g, '…')}\n${block}`.trim();
}

function hasMarkup(text: string, tool: string): boolean {
  const byName = [
    String.raw`<(${tool})>\s*[<{]`,
    String.raw`Action:[ \t]*${tool}\s+Action Input:`,
    // Python's call syntax, with named arguments, as the last line.
    String.raw`(?:\[|print\()?${tool}\(\s*\w+\s*=.*\)\]?$(?![^])`,
  ];
  if (new RegExp(`^[ \\t]*(?:${[MARKUP, ...byName].join('|')})`, 'mu').test(text)) return true;
  // Inside a sentence, markup is a call only if the model stopped there to wait for the result.
  return ENDS_LIKE_A_CALL.test(text) && new RegExp(MARKUP, 'u').test(text);
}

/** Such JSON opens the text, or else opens a line or follows a colon and ends the text. */
function hasJsonCall(text: string, tool: string): boolean {
  const name = `${NAME_KEY}["']${tool}["']`;
  const start =
    ENDS_LIKE_A_CALL.test(text) && parseJson(text) === undefined ? String.raw`(?:^|\n|[^"']: )` : '^';
  const opens = (rest: string): boolean => new RegExp(`${start}(?=[[{])${WRAPPING}${rest}`).test(text);
  if (opens(`${name}\\s*,\\s*${WRAPPING}${ARGUMENTS_KEY}`)) return true;
  return opens(ARGUMENTS_KEY) && new RegExp(`${name}\\s*}[\\s\\]]*$`).test(text);
}
