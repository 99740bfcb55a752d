import type { LanguageModelV3 } from '@ai-sdk/provider';
import type { ModelRequest } from './call-options.js';
import { type Attempt, streamReply } from './stream-reply.js';

export type Answer = Attempt & {
  /** The request as it was last sent, without whatever the provider would not take. */
  sent: ModelRequest;
  /** What the caller of the delegation should know, such as a tool that had to be left out. */
  warnings: string[];
};

/** One attempt at a model call. It never throws. */
export async function askModel(
  model: LanguageModelV3,
  request: ModelRequest,
  options: Parameters<typeof streamReply>[2],
): Promise<Answer> {
  return { ...(await streamReply(model, request, options)), sent: request, warnings: [] };
}
