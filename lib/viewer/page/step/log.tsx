import type { VNode } from 'preact'
import { useContext, useLayoutEffect, useRef } from 'preact/hooks'
import type { LogPiece } from '../../api-types.js'
import { useLoaded, useTick } from '../hooks.js'
import { Problem } from '../parts/notice.js'
import { Code } from '../parts/value.js'
import { SourceContext } from '../source.js'

const POLL_MS = 250
const KEPT_CHARACTERS = 256 * 1024

/** The end of a command's log, which grows as the command writes. It follows the end until a person scrolls away. */
export function Log({ run, id, isGrowing }: { run: string; id: string; isGrowing: boolean }): VNode {
  const source = useContext(SourceContext)
  const loaded = useRef<LogPiece | undefined>(undefined)
  const frame = useRef<HTMLDivElement>(null)
  const isAtEnd = useRef(true)

  async function readMore(): Promise<LogPiece> {
    const before = loaded.current
    const piece = await source.log(run, id, before?.to)
    if (!before) return (loaded.current = piece)
    // It has grown by more than is kept, so only its end matters.
    if (piece.size - piece.to > 4) return (loaded.current = await source.log(run, id))
    const text = before.text + piece.text
    const from = text.length > KEPT_CHARACTERS ? piece.from : before.from
    return (loaded.current = { ...piece, from, text: text.slice(-KEPT_CHARACTERS) })
  }
  const { value: log, error } = useLoaded(readMore, `${useTick(POLL_MS, isGrowing && source.isLive)} ${isGrowing}`)
  useLayoutEffect(() => {
    if (isAtEnd.current) frame.current?.scrollTo(0, frame.current.scrollHeight)
  }, [log?.to])

  if (!log) return <Problem error={error} />
  if (log.size === 0) return <p class="hint">{isGrowing ? 'It has printed nothing yet.' : 'Nothing is in its log.'}</p>
  return (
    <>
      {log.from > 0 && <p class="hint">This is the end of a longer log. The whole is in the run’s “logs” folder.</p>}
      <div
        class="log"
        role="log"
        tabIndex={0}
        ref={frame}
        onScroll={({ currentTarget: { scrollTop, clientHeight, scrollHeight } }) => {
          isAtEnd.current = scrollTop + clientHeight >= scrollHeight - 20
        }}
      >
        <Code text={asOnTerminal(log.text)} />
      </div>
    </>
  )
}

/** Without colour codes, and with only the last of what was written over one line. */
function asOnTerminal(text: string): string {
  const [first, ...coded] = text.split('\x1b[')
  const plain = first + coded.map((piece) => piece.replace(/^[0-?]*[ -/]*[@-~]/, '')).join('')
  return plain
    .split('\n')
    .map((line) => line.split('\r').findLast(Boolean) ?? '')
    .join('\n')
}
