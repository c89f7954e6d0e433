"""Find what is wrong with a data set: doubtful labels, duplicates and leaks."""

from entanglement.auditing.api import audit
from entanglement.auditing.inspection import can_audit
from entanglement.auditing.result import Audit
