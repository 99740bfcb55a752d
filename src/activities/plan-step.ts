import { type Context, render } from '../core/context/context.js';
import { noticeDue, noticeGiven } from '../core/decisions/limit-notice.js';
import { repeatedTools } from '../core/decisions/repetition.js';
import type { VerdictInput } from '../core/decisions/verdict.js';
import { isRetryingSchema } from '../core/fold/state.js';
import { type Journal, type LimitNotice, resolvedOf } from '../core/stored/journal.js';
import { preview } from '../core/text/text.js';
import type { ModelRequest } from './model/call-options.js';
import { LIMIT_NAMES, noticePrompt, REPEATING_PROMPT, REPORT_PROMPT } from './prompts.js';
import type { Round } from './round.js';

export interface StepPlan {
  purpose: VerdictInput['purpose'];
  /** A message that the runtime adds at the end of the request. */
  prompt: string | undefined;
  /** The limit that `prompt` says is near. */
  notice: LimitNotice | undefined;
  request: ModelRequest;
  warnings: string[];
  warningsIfAnswered: string[];
}

/** What a step asks of the model. Apart from the notice of a near deadline, every worker asks the same. */
export function planStep({ journal, context, step, tokensLeft, usdLeft }: Round): StepPlan {
  const { tools, settings } = resolvedOf(journal).agent;
  const purpose = purposeOf(journal, step);
  const messages = render(context);
  const isWork = purpose === 'work';
  const repeated = isWork ? repeatedTools(context.messages) : [];
  const notice = isWork ? noticeDue(journal, { now: Date.now(), tokensLeft, usdLeft, messages }) : undefined;
  const prompts = [
    purpose === 'report' && REPORT_PROMPT,
    repeated.length > 0 && REPEATING_PROMPT,
    notice && noticePrompt(notice),
  ];
  const prompt = prompts.filter(Boolean).join('\n\n') || undefined;
  const told = notice ?? noticeGiven(journal);
  return {
    purpose,
    prompt,
    notice,
    request: {
      messages: prompt ? [...messages, { role: 'user', text: prompt }] : messages,
      tools: tools.map(({ name, description, input_schema }) => ({ name, description, input_schema })),
      tool_choice: isWork ? 'auto' : 'none',
      settings,
      earlierCallIds: summarizedCallIds(context),
    },
    warnings: repeated.map(
      (tool) =>
        `The agent repeated a call to ${preview(tool, 64)} three times in a row with the same result, and was told so. If it was not polling, check its answer.`,
    ),
    warningsIfAnswered: told
      ? [
          `The agent was told to finish because its ${LIMIT_NAMES[told]} was nearly spent, so its answer may be incomplete. Continue it to go on.`,
        ]
      : [],
  };
}

function summarizedCallIds({ messages, state }: Context): string[] {
  const summarized = messages.slice(0, state.summarized_before);
  return summarized.flatMap((message) => (message.role === 'tool' ? [message.call_id] : []));
}

/** An agent with no tools loses nothing on its last step, so what it says there is a whole answer. */
function purposeOf(journal: Journal, step: number): StepPlan['purpose'] {
  const { limits, tools } = resolvedOf(journal).agent;
  if (isRetryingSchema(journal)) return 'retry';
  return step >= limits.max_turns && tools.length > 0 ? 'report' : 'work';
}
