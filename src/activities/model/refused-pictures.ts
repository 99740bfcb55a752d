/** Works out which pictures a server may have refused. Its error seldom says which one it means. */
import type { Message } from '../../core/stored/message.js';
import { pictureKey, picturesIn, type RefusedPicture, type SentMessage } from './choose-pictures.js';

const ABOUT_PICTURES =
  /image|picture|vision\b|multi.?modal|\b(png|jpe?g|gif|webp)\b|mime.?type|inline.?data/i;

/** After a match the model is sent no more pictures, so these must not match an error about one bad picture. */
const TAKES_NONE = new RegExp(
  [
    `(not|n't) support (the )?(vision|multi.?modal|images?(?=\\s*($|[.,"])|_url| (input|field|content)))`, // Ollama, LM Studio, Bedrock
    'image inputs? (is|are) not supported|required for image input', // llama.cpp, xAI, Ollama
    'no endpoints found that support image', // OpenRouter
    'not a multi.?modal model|only supported by certain models|unknown variant .?image_url', // vLLM, OpenAI, DeepSeek
  ].join('|'),
  'i',
);

const TOO_MUCH = /too many|at most|up to \d|more than \d|maximum|exceed|limit|too large/i;

export function blamesPictures(text: string): boolean {
  return ABOUT_PICTURES.test(text);
}

/**
 * Returns the sets of pictures to try leaving out. A bad picture is most likely a new one, so each picture of the
 * last step is left out alone first. After that the oldest 1, 2, 3… are left out, which keeps every picture newer
 * than the last bad one.
 */
export function pictureCauses(
  { status, text }: { status: number | undefined; text: string },
  messages: Message[],
  sent: SentMessage[],
): RefusedPicture[][] {
  // A server that takes no pictures may complain in any words, such as that content must be a string.
  if (!blamesPictures(text) && ![400, 413, 415, 422].includes(status ?? 0)) return [];
  const seen = new Set(picturesIn(sent));
  const keysIn = (some: Message[]): RefusedPicture[] =>
    some.flatMap((message) =>
      message.role === 'tool'
        ? (message.images ?? [])
            .filter((image) => seen.has(image))
            .map((image) => pictureKey(message.call_id, image))
        : [],
    );
  const all = keysIn(messages);
  const lastStep = keysIn(messages.slice(messages.findLastIndex(({ role }) => role === 'assistant')));
  const isTooMuch = status === 413 || (blamesPictures(text) && TOO_MUCH.test(text));
  // An error that does not mention pictures usually has another cause, so it gets fewer tries.
  const counts =
    isTooMuch || blamesPictures(text)
      ? all.map((_key, index) => index + 1)
      : [all.length - lastStep.length, all.length];
  const causes: RefusedPicture[][] = [
    all.length > 0 && TAKES_NONE.test(text) ? ['pictures'] : [],
    ...(isTooMuch ? [] : lastStep.toReversed().map((key) => [key])),
    ...counts.map((count) => all.slice(0, count)),
  ];
  return [...new Map(causes.map((keys) => [keys.join(), keys])).values()].filter((keys) => keys.length > 0);
}
