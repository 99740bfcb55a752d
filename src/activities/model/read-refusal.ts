/** Works out from a server's error which part of the request it rejected. */
import { jsonBytes } from '../../core/text/text.js';
import type { ModelRequest } from './call-options.js';
import { blamesPictures, pictureCauses } from './refused-pictures.js';
import { wireName } from './wire-name.js';
import { hashOf, type Refused } from './workarounds.js';

type Tool = ModelRequest['tools'][number];

export interface Refusal {
  status: number | undefined;
  text: string;
}

const UNKNOWN_FIELD =
  /extra (inputs|fields)|extra_forbidden|(unknown|unrecognized|unexpected) (field|key|propert)/i;

/** The likely cause for each error text. If several match, they are tried in this order. */
const WORDINGS: [RegExp, Refused][] = [
  [/expected .?thinking|must start with a thinking block/i, 'thinking mid-turn'],
  [/cache.?(control|point)|prompt caching/i, 'cache marks'],
  [/\breasoning(.?content|_details)?\b/i, 'reasoning'],
  [UNKNOWN_FIELD, 'reasoning'],
  [
    /\buser\b.{0,24}after.{0,24}\btool\b|roles must alternate|tool result blocks cannot be/i,
    'user after tool',
  ],
  [/tool.?choice/i, 'tool choice none'],
];

const SIGNATURE =
  /signature|bound to a different|encrypted.content|thinking.{0,40}(cannot|can't)|redacted_thinking. block|'reasoning' (item|was)|\brs_\w/i;

/** Wordings that blame a tool's schema, whether or not they say which tool's. */
const SCHEMA = new RegExp(
  [
    'schema conversion|pars(e|ing) grammar', // llama.cpp, and Google's SDK
    '(invalid|unsupported|unrecognized).{0,30}schema', // OpenAI, xAI
    '(tool|function|input|json).?schema', // Anthropic, Bedrock, Groq
    'function.?declaration', // Google
    'function\\.parameters', // Ollama
  ].join('|'),
  'i',
);

/**
 * The likely causes of a refusal, the likeliest and mildest first. `request` is the request before any
 * workaround, and `sent` is what the server saw.
 */
export function causesOf({ status, text }: Refusal, request: ModelRequest, sent: ModelRequest): Refused[][] {
  const causes = toolCauses(text, request.tools, sent.tools);
  const lastReply = request.messages.findLast(({ role }) => role === 'assistant');
  if (lastReply && SIGNATURE.test(text)) causes.push([`signatures up to ${hashOf(lastReply)}`]);
  for (const [wording, refused] of WORDINGS) if (wording.test(text)) causes.push([refused]);
  // A gateway that does not know the marks may complain in any words, such as that content must be a string.
  if (sent.cacheMarks === 'gateway' && (status === 400 || status === 422)) causes.push(['cache marks']);
  const pictures = pictureCauses({ status, text }, request.messages, sent.messages);
  return blamesPictures(text) ? [...pictures, ...causes] : [...causes, ...pictures];
}

/** Tries a simpler schema before leaving a tool out. If the error names no tool, each is left out in turn. */
function toolCauses(text: string, tools: Tool[], sent: Tool[]): Refused[][] {
  const blamesSchema = SCHEMA.test(text);
  const positions = positionsIn(text);
  const named =
    positions.length > 0 || !blamesSchema
      ? sent.filter((_tool, index) => positions.includes(index))
      : namedIn(text, sent);
  if (named.length === 0 && !blamesSchema) return [];

  const suspects = tools
    .filter(({ name }) => (named.length > 0 ? named : sent).some((tool) => tool.name === name))
    .sort((a, b) => jsonBytes(b.input_schema) - jsonBytes(a.input_schema))
    .map(hashOf);
  const leftOut = suspects.map((hash): Refused => `tool ${hash}`);
  return [
    suspects.map((hash): Refused => `rich schema of ${hash}`),
    ...(named.length > 0 ? [leftOut] : leftOut.map((tool) => [tool])),
  ];
}

/** The indexes in paths such as `tools.3.input_schema`, `tools[3].function` or `"tools",3`. */
function positionsIn(text: string): number[] {
  // Google keeps all the functions in `tools[0]`.
  const path = /function.?declarations\[/i.test(text)
    ? /function.?declarations\[(\d+)/gi
    : /\btools\W{1,3}(\d+)(?=[\].,/])(\.member)?/g;
  // AWS counts the members of a list from 1.
  return [...text.matchAll(path)].map(([, index, member]) => Number(index) - (member ? 1 : 0));
}

/** A name may be an ordinary word, so it counts only after "tool" or "function", or failing that in quotes. */
function namedIn(text: string, tools: Tool[]): Tool[] {
  const after = (lead: string) =>
    tools.filter(({ name }) => new RegExp(`${lead}${wireName(name)}(?![\\w-])`).test(text));
  const introduced = after('\\b(?:[Tt]ool|[Ff]unction):? [\'"`]?');
  return introduced.length > 0 ? introduced : after('[\'"`]');
}

/** Whether two refusals say the same, apart from a request ID or a time. */
export function isSameRefusal(a: Refusal, b: Refusal): boolean {
  const withoutIds = (text: string) =>
    text.replace(/[\w-]{16,}|\d{6,}|\d\d:\d\d:[\d.]+/g, (word) => (/\d/.test(word) ? '' : word));
  return withoutIds(a.text) === withoutIds(b.text);
}
