import { z } from 'zod'
import type { RunEntry } from '../../run/index.js'
import type { MirrorAccess } from './location.js'
import type { MirrorStore } from './store.js'

/** A manifest's note: the handoff whose files it lists. The lease may since have passed to another. */
export const manifestNoteSchema = z.object({ transfer: z.string() })

/** A run's mirror. The nonce keeps apart runs that share an id. Nothing is sent yet. */
export async function openMirror(
  { id, nonce }: RunEntry,
  access: MirrorAccess,
  signal?: AbortSignal,
): Promise<MirrorStore> {
  // The store brings undici and aws4fetch with it.
  const store = await import('./store.js')
  return new store.MirrorStore(access, `${id}-${nonce}`, signal)
}
