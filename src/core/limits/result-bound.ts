import { byteLength, cutToBytes, jsonBytes } from '../text/text.js';

/** The most that one tool result may take: as text, and as stored, where a reply's results share one bound. */
export interface ResultBound {
  text_bytes: number;
  stored_bytes: number;
}

export function withinBound(text: string, { text_bytes, stored_bytes }: ResultBound): string {
  let cut = cutToBytes(text, text_bytes);
  for (let stored = jsonBytes(cut); stored > stored_bytes; stored = jsonBytes(cut)) {
    cut = cutToBytes(text, Math.floor((byteLength(cut) * stored_bytes) / stored) - 1);
  }
  return cut;
}
