// The panel below the editor: a summary, the plan as a picture, and the run as a waterfall. Without a plan it is one line.
import { cn } from '@graphiql/react';
import { useMemo, useState } from 'react';
import { Picture } from './picture.jsx';
import { reportOn } from './report.js';
import { recall, remember } from './storage.js';
import { Summary } from './summary.jsx';
import { Waterfall } from './waterfall.jsx';

const [MIN_SHARE, MAX_SHARE, KEY_STEP] = [0.15, 0.85, 0.05];

function useRemembered(name, initial) {
  const [value, setValue] = useState(() => recall(name) ?? initial);
  return [value, (next = initial) => {
    setValue(next);
    remember(name, next);
  }];
}

/** `shareAt` gives the share that a pointer's event asks for. A double click restores the usual one. */
function Divider({ label, orientation, share, setShare, shareAt }) {
  const resize = (wanted) => setShare(Math.min(MAX_SHARE, Math.max(MIN_SHARE, wanted)));
  const steps = orientation === 'horizontal' ? { ArrowUp: KEY_STEP, ArrowDown: -KEY_STEP } : { ArrowRight: KEY_STEP, ArrowLeft: -KEY_STEP };
  return (
    <div
      className="divider"
      role="separator"
      aria-label={label}
      aria-orientation={orientation}
      aria-valuenow={Math.round(100 * share)}
      tabIndex={0}
      onPointerDown={(event) => event.currentTarget.setPointerCapture(event.pointerId)}
      onPointerMove={(event) => event.currentTarget.hasPointerCapture(event.pointerId) && resize(shareAt(event))}
      onDoubleClick={() => setShare()}
      onKeyDown={({ key }) => key in steps && resize(share + steps[key])}
    />
  );
}

function Views({ report, trace }) {
  const [share, setShare] = useRemembered('pictureWidth', 0.5);
  const [selected, select] = useState(report.first?.id);
  const [hovered, hover] = useState();
  const link = {
    selected,
    hovered,
    /** What makes a box or a row stand for the fetch in both views. */
    propsFor: ({ id }) => ({ onClick: () => select(id), onPointerEnter: () => hover(id), onPointerLeave: () => hover() }),
  };
  return (
    <div className="views" style={{ '--share': `${100 * share}%` }}>
      <Picture fetches={report.fetches} link={link} />
      <Divider label="Width of the picture" orientation="vertical" share={share} setShare={setShare} shareAt={({ clientX }) => clientX / innerWidth} />
      <Waterfall report={report} trace={trace} link={link} />
    </div>
  );
}

export function Panel({ run, status }) {
  const [share, setShare] = useRemembered('panelHeight', 0.46);
  const [isHidden, setHidden] = useRemembered('panelIsHidden', false);
  const [wantsWindow, setWantsWindow] = useState(false);
  const { plan, trace } = run ?? {};
  const response = trace && run.response; // the events of a subscription leave its picture as it is
  const report = useMemo(() => plan && reportOn(plan, trace, response), [plan, trace, response]);

  // It keeps its height between two runs, so that the editor does not jump.
  const hasViews = report ? report.fetches.length > 0 : run?.state === 'running' && run.followsPlan;
  const isOpen = hasViews && !isHidden;
  const fillsWindow = isOpen && wantsWindow;
  return (
    <section
      className={cn('graphiql-container panel', { open: isOpen, full: fillsWindow })}
      aria-label="Plan and run"
      style={{ '--height': `${100 * share}%` }}
      onKeyDown={({ key }) => key === 'Escape' && setWantsWindow(false)}
    >
      {isOpen && !fillsWindow && (
        <Divider label="Height of the plan" orientation="horizontal" share={share} setShare={setShare} shareAt={({ clientY }) => 1 - clientY / innerHeight} />
      )}
      <header className="summary">
        <Summary run={run} report={report} status={status} />
        {hasViews && (
          <span className="buttons">
            {isOpen && <button type="button" aria-pressed={fillsWindow} onClick={() => setWantsWindow(!fillsWindow)}>Full window</button>}
            <button type="button" onClick={() => setHidden(!isHidden)}>{isHidden ? 'Show plan' : 'Hide'}</button>
          </span>
        )}
      </header>
      {isOpen && report && <Views key={run.id} report={report} trace={trace} />}
    </section>
  );
}
