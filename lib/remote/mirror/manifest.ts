import { z } from 'zod'
import { messageOf, Refusal } from '../../errors.js'
import { clip } from '../../formats/phrases.js'
import { fileEntrySchema } from '../payload/index.js'

/** Files are read in blocks of this size, and no chunk crosses from one block into the next. */
export const BLOCK_BYTES = 8 * 2 ** 20

/** The digest of a chunk's bytes, and a random suffix. Since no name is used twice, a late delete can do no harm. */
export const CHUNK_NAME = /^[\da-f]{64}-[\da-f]{16}$/

const chunkSchema = z.object({ name: z.string().regex(CHUNK_NAME), size: z.int().min(1).max(BLOCK_BYTES) })

const fileSchema = fileEntrySchema
  .extend({ chunks: z.array(chunkSchema) })
  .refine(({ size, chunks }) => chunks.reduce((sum, chunk) => sum + chunk.size, 0) === size, 'its chunks do not add up')

const manifestSchema = z.looseObject({
  v: z.literal(1),
  /** New with each write, so that a writer can recognise its own, and no ETag is ever repeated. */
  revision: z.string(),
  owner: z.string(),
  /** When the files were published. */
  at: z.string(),
  note: z.json().optional(),
  files: z.array(fileSchema),
})

export type Chunk = z.infer<typeof chunkSchema>
export type MirroredFile = z.infer<typeof fileSchema>
export type Manifest = z.infer<typeof manifestSchema>

export function digestIn(chunkName: string): string {
  return chunkName.slice(0, 64)
}

export function parseManifest(body: Buffer, mirror: string): Manifest {
  let data: unknown
  try {
    data = JSON.parse(body.toString())
  } catch (error) {
    throw damaged(mirror, `its manifest is not JSON (${clip(messageOf(error), 100)})`)
  }
  if (z.object({ v: z.number().gt(1) }).safeParse(data).success) {
    throw new Refusal('mirror_too_new', `A newer Stepbook wrote the mirror ${mirror}. Upgrade to read it.`)
  }
  const { data: manifest, error } = manifestSchema.safeParse(data)
  if (manifest) return manifest
  const [problem] = error.issues.map(({ path, message }) => `${z.core.toDotPath(['manifest', ...path])}: ${message}`)
  throw damaged(mirror, String(problem))
}

export function damaged(mirror: string, problem: string): Refusal {
  return new Refusal('mirror_damaged', `The mirror ${mirror} is damaged: ${problem}. Use another copy of the run.`)
}
