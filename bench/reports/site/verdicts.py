"""The opening of a report, which is also the ending of a scan, in plain words."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from bench.reports.doubts import FALSE_ALARMS
from bench.reports.site.caveats import threats_left
from bench.reports.site.comparison import Comparison, Contest, Trial
from bench.reports.site.findings import Finding, Subject
from bench.reports.site.wording import ANY, THREATS, counted, in_words
from bench.reports.standings import Figure
from bench.results.names import grouped
from bench.results.record import Record


class Aside(str):
    """A sentence that the verdict holds without. A page sets it below the others."""


class Opening(NamedTuple):
    headline: str
    #: The sentences that bear it out, and those that qualify it.
    figures: list[str]
    untested: str

    @property
    def main(self) -> list[str]:
        return [sentence for sentence in self.figures if not isinstance(sentence, Aside)]

    @property
    def asides(self) -> list[str]:
        return [sentence for sentence in self.figures if isinstance(sentence, Aside)]


def opening_of(subjects: Sequence[Subject], untested: Sequence[str] = ()) -> Opening:
    """`untested` are tests that were planned, of threats that were met in another form."""
    findings = [finding for subject in subjects for finding in subject.findings]
    headline, *figures = _on_several(subjects) if subjects[1:] else _on_one(subjects[0])
    fit = [finding for finding in findings if finding.attacked and not finding.unfit]
    if weak := [f.threat for f in fit if f.without_standard and (f.held() > f.proven()).any()]:
        figures.append(
            f"Under {in_words(weak)}, not every text met the strongest attack, so the true "
            "figures may be far lower."
        )
    each = ((subject.name, finding) for subject in subjects for finding in subject.findings)
    under_any = [(name, f) for name, f in each if f in fit and f.lead.threat.name == ANY]
    if proofs := [_proven(f, f" for {name}" if subjects[1:] else "") for name, f in under_any]:
        figures.append(
            f"No attack can try all arbitrary edits, so rely on what is proven: {in_words(proofs)}."
        )
    left = [*untested, *(THREATS.get(name, name) for name in threats_left(findings))]
    left = ["any other kind of edit" if one == THREATS[ANY] else one for one in left]
    return Opening(headline, figures, f"Not tested: {in_words(left)}." if left else "")


def _proven(finding: Finding, whose: str) -> str:
    said = f"{finding.bracket['Certified']}% of the texts" if finding.proven().any() else "nothing"
    if voted := finding.lead.metrics.get("vote_certified"):
        whose += f" (a vote certifies {voted.value:.1%}, with high confidence but no proof)"
    return said + whose


def worst_of(findings: Sequence[Finding]) -> list[Finding]:
    """Those that changed the largest share of the right answers, if any changed one."""
    lost = {one: one.fooled() / one.right for one in findings if not one.unfit and one.fooled()}
    return [one for one in lost if lost[one] == max(lost.values())]


def _on_one(subject: Subject) -> Iterator[str]:
    name, first = subject.name, subject.findings[0]
    fit = [finding for finding in subject.findings if finding.attacked and not finding.unfit]
    if not first.attacked:
        yield f"{name} has not been attacked, so its robustness is unknown."
        yield f"It is right on {first.bracket['Clean']}% of {_texts(first.lead)}."
        yield from _false_alarms(first)
        return
    if not fit:
        yield f"There is no verdict, because {name} {first.unfit}."
        return
    worst = worst_of(fit)
    told = worst[0] if worst else max(fit, key=lambda finding: finding.cut_off)
    tried = in_words((finding.threat for finding in fit), "or")
    if worst:
        verdict = "is easy to fool" if told.fooled() > told.right / 2 else "can be fooled"
        alike = [finding.threat for finding in worst if finding.right == told.right]
        cause = f"{in_words(alike)} each" if alike[1:] else told.threat
        yield f"{name} {verdict}: {cause} changed {_changed(told)}."
    elif told.cut_off or any(finding.failed for finding in fit):
        yield f"The test of {name} is unfinished: so far, no answer was changed by {tried}."
    else:
        yield f"{name} withstood the attacks: no right answer was changed by {tried}."
    attacked = f"{'at most ' if told.cut_off else ''}{told.bracket['Robust']}% under "
    attacked += f"the worst of the {len(fit)} threats tested" if worst and fit[1:] else "attack"
    yield f"It is right on {told.bracket['Clean']}% of {_texts(told.lead)}, and on {attacked}."
    yield from _false_alarms(told)
    yield from _on_the_rest(subject, fit, worst)


def _on_the_rest(subject: Subject, fit: list[Finding], worst: list[Finding]) -> Iterator[str]:
    """What keeps the worst threat from being the whole story."""
    others = [finding for finding in fit if finding not in worst]
    most = worst[0].fooled() / worst[0].right if worst else 0
    unsettled = [one for one in others if (one.fooled() + one.cut_off) / one.right > most]
    alike = (f for f in others if f.fooled() and f.sample == worst[0].sample and f not in unsettled)
    if near := [one for one in alike if not Figure(one.held()).beats(Figure(worst[0].held()))]:
        yield Aside(f"It does about as badly under {in_words(one.threat for one in near)}.")
    if cut := [one for one in fit if one in unsettled or (one in worst and one.cut_off)]:
        each = (f"on {counted(one.cut_off, 'text')} under {one.threat}" for one in cut)
        yield f"The search was cut off {in_words(each)}, so it may do worse there."
    if failed := [finding.threat for finding in fit if finding.failed]:
        yield f"Under {in_words(failed)}, some attacks ended in an error, which counts as wrong."
    for own in grouped((one for one in subject.findings if one.unfit), lambda one: one.unfit):
        threats = in_words(finding.threat for finding in own)
        yield f"There is no verdict under {threats}, because it {own[0].unfit}."


def _changed(finding: Finding) -> str:
    return f"{finding.fooled():,} of its {finding.right:,} right answers"


def _texts(record: Record, number: int = 0) -> str:
    label = record.goal and record.goal.source_label
    texts = counted(number or record.examples, "ordinary text")
    return f"{texts} labelled {label}" if label else texts


def _false_alarms(finding: Finding) -> Iterator[str]:
    if FALSE_ALARMS in finding.beside and (alarms := finding.false_alarms()) is not None:
        share = finding.bracket[FALSE_ALARMS]
        yield f"It raises false alarms on {share}% of {counted(len(alarms), 'other text')}."
    elif FALSE_ALARMS in finding.beside:
        yield "Its false alarms were not measured."


def _on_several(subjects: Sequence[Subject]) -> Iterator[str]:
    compared = Comparison(subjects)
    trials = [trial for trial in compared.trials if trial.attacked]
    winners = {trial.winner for trial in trials if trial.winner}
    winner = winners.pop() if len(winners) == 1 else None
    # After a headline on one model, and while no other is spoken of, that one is "it".
    it = None if any(trial.is_disputed for trial in trials) else winner
    if trials:
        yield _headline(trials, winner, [subject.name for subject in compared.models])
        yield from _under_attack(trials, it)
    else:
        yield "These models cannot be compared under attack."
    for trial in compared.unattacked:
        texts = _texts(trial.lead, len(trial.clean.texts))
        texts += f" from {trial.lead.dataset.name}" if compared.unattacked[1:] else ""
        yield _gap(trial.clean, "is right on", texts, winner, it)
        if trial.alarms:
            others = counted(len(trial.alarms.texts), "other text")
            yield _gap(trial.alarms, "raises false alarms on", others, winner, it)
        elif trial.is_filter:
            yield "False alarms were not measured on every model."
    for trial in (trial for trial in compared.trials if not trial.attacked):
        why = ", and ".join(trial.unfit) or "they have met no attack in common"
        yield f"There is no verdict under {trial.threat}, because {why}."
    for own in grouped(compared.unshared, tuple):
        threats = in_words(finding.threat for one in own for finding in one.values())
        yield Aside(f"Only {in_words(own[0])} met {threats}, so that is not compared.")
    for subject in subjects:
        if subject not in compared.models:
            yield f"{subject.name} is left out, because it {subject.findings[0].unfit}."
        elif not trials:
            yield next(_on_one(subject))


def _headline(trials: Sequence[Trial], winner: str | None, names: Sequence[str]) -> str:
    if not winner:
        none = f"None of the {len(names)} models is" if names[2:] else "Neither model is"
        best = "the safest" if names[2:] else "safer"
        if any(trial.winner for trial in trials):
            return f"{none} {best} under every threat."
        if any(trial.is_disputed for trial in trials):
            return f"{none} clearly {best}: the lead depends on how many edits are made."
        return f"{none} clearly {best}."
    won, others = [t for t in trials if t.winner], [name for name in names if name != winner]
    under = in_words(trial.threat for trial in won)
    if trials[1:] and won[1:]:
        under = f"{'all' if won == trials else f'{len(won)} of the'} {len(trials)} threats compared"
    # A filter catches more by flagging more, so that alone does not make it safer.
    but = ""
    if any(trial.is_filter and not trial.alarms for trial in won):
        but = ", but its cost in false alarms is unknown"
    elif any(t.alarms and t.alarms.beats(name, winner) for t in won for name in others):
        but = ", but raises more false alarms"
    rivals = f"the other {len(others)} models" if others[1:] else others[0]
    return f"{winner} is {'harder to fool' if but else 'safer'} than {rivals} under {under}{but}."


def _under_attack(trials: Sequence[Trial], it: str | None) -> Iterator[str]:
    brief = [trial for trial in trials if trials[1:] and not trial.is_disputed]
    yield from _in_brief([(one.deciding, one.attacked[one.deciding]) for one in brief], it)
    for trial in (trial for trial in trials if trial not in brief):
        for under in trial.attacked if trial.is_disputed else [trial.deciding]:
            contest = trial.attacked[under]
            texts = counted(len(contest.texts), "text")
            texts += " under attack" if it and under == trial.threat else f" under {under}"
            yield _gap(contest, "stays right on", texts, None, it)
            behind = [name for name in contest.order if contest.beats(contest.first, name)]
            if behind and not contest.leader:
                yield f"It is clearly ahead of {in_words(behind)}."
    if trials[1:]:  # Points alone would hide a threat to which every model falls.
        whole = {trial.threat: trial.attacked[trial.threat] for trial in trials}
        best = {under: one.figures[it or one.first] for under, one in whole.items()}
        under = min(best, key=lambda under: best[under].value)
        who = "It does worst" if it else "They do worst"
        stays = "it stays right on" if it else "none stays right on more than"
        worst = f"{who} under {under}, where {stays} {best[under].shown}% of the texts."
        yield worst if best[under].value < 0.5 else Aside(worst)
    if cut := [trial for trial in trials if trial.is_cut_off]:
        holds = ", but the lead holds without them" if all(one.winner for one in cut) else ""
        threats = in_words(trial.threat for trial in cut) if trials[1:] else "attack"
        said = f"Under {threats}, searches that were cut off may flatter the figures{holds}."
        yield Aside(said) if it and brief else said


def _in_brief(gaps: list[tuple[str, Contest]], it: str | None) -> Iterator[str]:
    """One sentence for all the threats that came out alike."""
    gaps.sort(key=lambda pair: (pair[1].leader is None, -pair[1].margin))
    for own in grouped(gaps, lambda pair: (pair[1].leader, pair[1].worth)):
        first = own[0][1]
        if first.leader:
            each = (f"{one.margin:.1f} points under {under}{_open_part(one)}" for under, one in own)
            lead = "leads the next best" if first.order[2:] else "leads"
            yield f"{'It' if it else first.leader} {lead} by {in_words(each)}, beyond chance."
        else:
            gap = "any gap at the top" if first.order[2:] else "any gap"
            said = f"Under {in_words(under for under, _ in own)}, {gap} {first.worth}."
            yield Aside(said) if it else said


def _open_part(contest: Contest) -> str:
    part = contest.cut_off[contest.first]
    return f" ({part.shown} points rest on searches that were cut off)" if part.value else ""


def _gap(contest: Contest, verb: str, texts: str, name: str | None, it: str | None) -> str:
    """One model, by default the first, against the best of the others."""
    name = name or contest.first
    rival = contest.rival if name == contest.first else contest.first
    said = f"{'It' if name == it else name} {verb} {contest.figures[name].shown}% of {texts}"
    if not (points := contest.points(name, rival)):
        return f"{said}, the same as {rival}."
    theirs = f"{contest.figures[rival].shown}%"
    theirs += f" for {rival}" if name != it or contest.order[2:] else ""
    gap = f"{abs(points):.1f} points {'more' if points > 0 else 'less'}"
    return f"{said}, against {theirs}: {gap}, which {contest.judged(name, rival)}."


def account(finding: Finding) -> Iterator[str]:
    """What one threat did to one model, beyond the figures of its row."""
    lead, proven, robust = finding.lead, finding.bracket["Certified"], finding.bracket["Robust"]
    yield f"The attacks changed {_changed(finding)}."
    if finding.unfit:
        yield f"Nothing follows from that, because it {finding.unfit}."
    if at_once := finding.fooled(edits=1):
        yield f"A single edit was enough for {at_once:,}."
    if finding.failed:
        yield f"On {finding.failed:,} the attack ended in an error, which counts as wrong."
    if proven.value:
        yield f"{proven}% of the texts are proven to hold against this threat."
    elif robust.value:
        yield "No text is proven to hold against this whole threat, so more may fall."
    if voted := lead.metrics.get("vote_certified"):
        yield (
            f"A vote over random copies of each text certifies {voted.value:.1%}. That holds with "
            "high confidence, and is no proof."
        )
