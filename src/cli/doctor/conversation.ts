import type { LanguageModelV3 } from '@ai-sdk/provider';
import { untilAborted } from '../../activities/context.js';
import { askModel } from '../../activities/model/ask-model.js';
import type { ModelRequest } from '../../activities/model/call-options.js';
import type { ModelSettings } from '../../core/agent.js';
import type { Usage } from '../../core/public-data.js';
import { callsOf, type Message, textOf, type ToolCallPart } from '../../core/stored/message.js';
import { quote } from '../../core/text/text.js';
import { sumUsage } from '../../core/usage.js';
import type { LoadedConfig } from '../../worker/config/load-config.js';

interface Reply {
  text: string;
  calls: ToolCallPart[];
}

/** One probe's exchange with a model, sent as a worker would send it, but with no retry after a fault. */
export class Conversation {
  readonly repairs = new Set<string>();
  readonly warnings = new Set<string>();
  usage: Usage = sumUsage([]);
  /** Whether the provider has given any reply, good or bad. */
  hasReplied = false;
  readonly #messages: Message[] = [{ role: 'system', text: 'Do what you are asked, and be brief.' }];
  readonly #tools: ModelRequest['tools'] = [];

  constructor(
    private readonly config: Pick<LoadedConfig, 'limits' | 'secrets'>,
    private readonly openModel: () => Promise<LanguageModelV3>,
    private readonly settings: ModelSettings,
    private readonly signal: AbortSignal,
  ) {}

  offer(tool: ModelRequest['tools'][number]): void {
    this.#tools.push(tool);
  }

  say(text: string): Promise<Reply> {
    return this.#send([{ role: 'user', text }]);
  }

  giveResults(calls: ToolCallPart[], text: string): Promise<Reply> {
    return this.#send(
      calls.map(({ call_id, tool }) => ({ role: 'tool', call_id, tool, text, is_error: false })),
    );
  }

  /** Quotes the model. Keys are removed before the text is shortened, since half of one is not recognized. */
  quote(text: string): string {
    return quote(this.config.secrets.redact(text));
  }

  async #send(messages: Message[]): Promise<Reply> {
    this.#messages.push(...messages);
    const model = await untilAborted(this.signal, this.openModel).catch((error: unknown) => {
      throw this.signal.aborted ? this.signal.reason : error;
    });
    const answer = await askModel(
      model,
      { messages: [...this.#messages], tools: this.#tools, tool_choice: 'auto', settings: this.settings },
      { signal: this.signal, silenceSeconds: this.config.limits.streamSilenceSeconds },
    );
    this.usage = sumUsage([this.usage, answer.usage]);
    for (const repair of answer.repairs) this.repairs.add(repair);
    for (const warning of answer.warnings) this.warnings.add(warning);

    if (answer.kind === 'aborted') throw this.signal.reason;
    if (answer.kind === 'fault') {
      const isRetried = answer.treatment === 'passing' || answer.treatment === 'bad_generation';
      throw new Error(isRetried ? `${answer.message}\nA delegation would try again.` : answer.message);
    }
    this.hasReplied = true;
    if (answer.finish !== 'stop' && answer.finish !== 'tool_calls') {
      throw new Error(
        `The provider ended the reply early, with the reason ${this.quote(answer.raw_finish)}. Check the agent’s maxOutputTokens, the server’s context window and its content filter.`,
      );
    }
    this.#messages.push({ role: 'assistant', parts: answer.parts });
    return { text: textOf(answer.parts).trim(), calls: callsOf(answer.parts) };
  }
}
