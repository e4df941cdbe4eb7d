from hypothesis import given
from hypothesis import strategies as st

from tuirunner.console.data.marks import Marks
from tuirunner.model.ids import Ids


@given(st.sets(st.integers(1, 20)), st.lists(st.integers(1, 20)))
def test_marks_behave_as_a_set(start, toggles):
    marks = Marks()
    marks.set(Ids(start))
    for job_id in toggles:
        marks.toggle(job_id)
        start = start ^ {job_id}
    assert list(marks.ids) == [n for n in range(22) if n in marks] == sorted(start)
    assert marks.count == len(start)


def test_a_groups_jobs_are_marked_unless_all_are_marked_already():
    marks, group = Marks(), Ids([3, 4, 5, 8])
    for job_id in (2, 4, 9):
        marks.toggle(job_id)
    marks.toggle_all(group)
    assert (list(marks.ids), marks.count) == ([2, 3, 4, 5, 8, 9], 6)
    marks.toggle_all(group)
    assert (list(marks.ids), marks.count) == ([2, 9], 2)
