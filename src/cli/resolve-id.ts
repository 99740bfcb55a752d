import { DelegateError } from '../core/errors.js';
import type { ListRow } from '../core/public-data.js';
import { quote } from '../core/text/text.js';
import type { Chat } from '../frontends/library/api.js';

const UUID_DIGITS = 32;
const MOST_ROWS = 2000;

export const ID_HELP = "a delegation's ID, or a prefix that is unique in this chat";

const digitsOf = (text: string): string => text.trim().replaceAll('-', '').toLowerCase();

/** Expands an ID prefix. Any other text is returned unchanged, and the library accepts it or reports the error. */
export async function resolveId(chat: Chat, text: string): Promise<string> {
  const prefix = digitsOf(text);
  if (!/^[0-9a-f]+$/.test(prefix) || prefix.length >= UUID_DIGITS) return text;

  const rows = await allRows(chat);
  const matches = rows.filter((row) => digitsOf(row.delegation_id).startsWith(prefix));
  if (matches.length > 1) {
    throw new DelegateError(
      'invalid_argument',
      `${matches.length} delegations in this chat start with ${quote(text)}. Give more of the ID.`,
      { suggestions: matches.slice(0, 10) },
    );
  }
  return matches[0]?.delegation_id ?? text;
}

/**
 * Lists every row of the chat once. It throws if there are too many, because a partial list could hide a second
 * match.
 */
async function allRows(chat: Chat): Promise<ListRow[]> {
  const rows = new Map<string, ListRow>();
  let cursor: string | null = null;
  do {
    const page = await chat.list({ limit: 100, cursor });
    for (const row of page.delegations) rows.set(row.delegation_id, row);
    cursor = page.next_cursor;
    if (rows.size > MOST_ROWS) {
      throw new DelegateError(
        'invalid_argument',
        `This chat has more than ${MOST_ROWS} delegations, too many to search. Give the whole ID.`,
      );
    }
  } while (cursor !== null);
  return [...rows.values()];
}
