/** The three things that a delegation needs of a model. Each throws an error that says what to do. */
import { randomInt } from 'node:crypto';
import { isCallWrittenAsText } from '../../core/decisions/call-as-text.js';
import { argumentsOf } from '../../core/decisions/gate.js';
import { runSchemaTask } from '../../json-schema/run-schema-task.js';
import type { Conversation } from './conversation.js';

/** Returns a sentence that says what worked. */
export type Probe = (conversation: Conversation) => Promise<string>;

const LOOKUP = {
  name: 'Lookup',
  description: 'Gives the code of a box.',
  input_schema: {
    type: 'object',
    properties: { box: { type: 'string', description: 'The name of the box' } },
    required: ['box'],
  },
};

const CAPITAL = { type: 'object', properties: { city: { type: 'string' } }, required: ['city'] };

const PARSER_ADVICE =
  'Turn on the server’s tool-call parser (llama-server: --jinja; vLLM: --enable-auto-tool-choice and --tool-call-parser), or choose a model that is trained to call tools.';

export const PROBES: Record<string, Probe> = { answer, tool, structured };

async function answer(conversation: Conversation): Promise<string> {
  const { text } = await conversation.say('Say hello in one short sentence.');
  if (text === '') throw new Error('The answer was empty. Check the model’s name and its chat template.');
  return `It said ${conversation.quote(text)}.`;
}

async function tool(conversation: Conversation): Promise<string> {
  conversation.offer(LOOKUP);
  let reply = await conversation.say('Call the tool Lookup with the box red. What is its code?');
  const wasText = (): boolean => reply.calls.length === 0 && isCallWrittenAsText(reply.text, [LOOKUP.name]);
  if (wasText()) {
    reply = await conversation.say('That call was written as text, and did not run. Make a real tool call.');
    if (wasText()) {
      throw new Error(
        `The model wrote its call as text, twice: ${conversation.quote(reply.text)}. ${PARSER_ADVICE}`,
      );
    }
    conversation.repairs.add('The model wrote its call as text, and had to be asked again.');
  }
  if (reply.calls.length === 0) {
    throw new Error(`The model called no tool, and said ${conversation.quote(reply.text)}. ${PARSER_ADVICE}`);
  }
  const wrong = reply.calls.find(
    (call) => call.tool !== LOOKUP.name || typeof argumentsOf(call)?.box !== 'string',
  );
  if (wrong) {
    const call = conversation.quote(`${wrong.tool} ${wrong.args_json}`);
    throw new Error(`The call ${call} does not fit the tool. Choose a more capable model.`);
  }

  // The model cannot guess this, so an answer that has it shows that the result arrived.
  const code = String(randomInt(100, 1000));
  const { text } = await conversation.giveResults(reply.calls, `The code is ${code}.`);
  if (!text.includes(code)) {
    throw new Error(
      `The tool gave the code ${code}, and the model then said ${conversation.quote(text)}. Check that the chat template shows tool results, or choose a more capable model.`,
    );
  }
  return 'It called a tool, and used the result.';
}

/** As in a delegation, an answer that does not conform gets one more try. */
async function structured(conversation: Conversation): Promise<string> {
  const violationsAfter = async (prompt: string): Promise<string | undefined> => {
    const { text } = await conversation.say(prompt);
    const { violations } = await runSchemaTask({ schema: CAPITAL, answer: text }, { tenantId: '' });
    return violations.length > 0 ? violations.join(' ') : undefined;
  };
  const instruction = `Answer with JSON only, conforming to this JSON Schema:\n${JSON.stringify(CAPITAL)}`;
  const first = await violationsAfter(`What is the capital of France?\n\n${instruction}`);
  if (first !== undefined) {
    const second = await violationsAfter(`That answer does not conform: ${first}\n\n${instruction}`);
    if (second !== undefined) {
      throw new Error(
        `Two answers did not conform to the schema: ${conversation.quote(second)}. Choose a more capable model for tasks with a result_schema.`,
      );
    }
    conversation.repairs.add('The first answer did not conform to the schema, and was asked for again.');
  }
  return 'Its answer conformed to the schema.';
}
