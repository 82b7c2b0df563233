import type { VNode } from 'preact'
import { useContext, useMemo, useRef } from 'preact/hooks'
import type { LogPiece } from '../../api-types.js'
import { useLoaded, useTick } from '../hooks.js'
import { Problem } from '../parts/notice.js'
import { Code } from '../parts/value.js'
import { SourceContext } from '../source.js'
import { useFollow } from './follow.js'
import { asOnTerminal } from './terminal.js'

const POLL_MS = 250
const KEPT_CHARACTERS = 256 * 1024

/** The end of a command's log, which grows as the command writes. It follows the end until a person scrolls away. */
export function Log({ run, id, isGrowing }: { run: string; id: string; isGrowing: boolean }): VNode {
  const source = useContext(SourceContext)
  const loaded = useRef<LogPiece | undefined>(undefined)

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

  if (!log) return <Problem error={error} />
  if (log.size === 0) return <p class="hint">{isGrowing ? 'It has printed nothing yet.' : 'Nothing is in its log.'}</p>
  return (
    <>
      {log.from > 0 && <p class="hint">This is the end of a longer log. The whole is in the run’s “logs” folder.</p>}
      <Screen text={log.text} />
    </>
  )
}

function Screen({ text }: { text: string }): VNode {
  const frame = useRef<HTMLDivElement>(null)
  const shown = useMemo(() => asOnTerminal(text), [text])
  useFollow(frame, true)
  return (
    <div class="log" role="log" tabIndex={0} ref={frame}>
      <Code text={shown} />
    </div>
  )
}
