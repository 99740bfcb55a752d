import { toContext } from '../core/context/context.js';
import { repeatedTools } from '../core/decisions/repetition.js';
import type { VerdictInput } from '../core/decisions/verdict.js';
import { isRetryingSchema } from '../core/fold/state.js';
import { type Journal, resolvedOf } from '../core/stored/journal.js';
import { preview } from '../core/text/text.js';
import type { ModelRequest } from './model/call-options.js';
import { REPEATING_PROMPT, REPORT_PROMPT } from './prompts.js';

export interface StepPlan {
  purpose: VerdictInput['purpose'];
  /** A message that the runtime adds at the end of the request. */
  prompt: string | undefined;
  request: ModelRequest;
  warnings: string[];
}

/** What a step asks of the model. It depends on the journal alone, so every worker asks the same. */
export function planStep(journal: Journal, step: number): StepPlan {
  const { tools, settings } = resolvedOf(journal).agent;
  const purpose = purposeOf(journal, step);
  const messages = toContext(journal);
  const repeated = purpose === 'work' ? repeatedTools(messages) : [];
  const prompt = purpose === 'report' ? REPORT_PROMPT : repeated.length > 0 ? REPEATING_PROMPT : undefined;
  return {
    purpose,
    prompt,
    request: {
      messages: prompt ? [...messages, { role: 'user', text: prompt }] : messages,
      tools: tools.map(({ name, description, input_schema }) => ({ name, description, input_schema })),
      tool_choice: purpose === 'work' ? 'auto' : 'none',
      settings,
    },
    warnings: repeated.map(
      (tool) =>
        `The agent repeated a call to ${preview(tool, 64)} three times in a row with the same result, and was told so. If it was not polling, check its answer.`,
    ),
  };
}

/** An agent with no tools loses nothing on its last step, so what it says there is a whole answer. */
function purposeOf(journal: Journal, step: number): StepPlan['purpose'] {
  const { limits, tools } = resolvedOf(journal).agent;
  if (isRetryingSchema(journal)) return 'retry';
  return step >= limits.max_turns && tools.length > 0 ? 'report' : 'work';
}
