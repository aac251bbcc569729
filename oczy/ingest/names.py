"""Names as people and programs spell them, and those that usually hold each field."""

import unicodedata
from functools import lru_cache

from oczy.core.dates import TIME_COLUMNS


def _names(text: str) -> tuple[str, ...]:
    return tuple(text.split())


# The names of one tier are equally likely, so a table that has two of them is not guessed at.
REQUESTS = (
    _names(
        """prompt question query input instruction usermessage userinput userquery userprompt userquestion
        usertext usermsg humanmessage customermessage inputtext prompttext questiontext requesttext"""
    ),
    _names("message"),
)
ANSWERS = (
    _names(
        """response completion output assistantmessage assistantresponse assistantreply assistantanswer
        botmessage botresponse botreply botanswer aimessage airesponse aireply aianswer modelresponse
        modeloutput llmresponse llmoutput agentresponse outputtext responsetext answertext"""
    ),
)
# `user` is as often a user's id, so it counts only beside one of these.
SPEAKERS = _names("user human customer"), _names("assistant bot ai gpt chatgpt chatbot")

# Of these, the first that a record has counts.
IDS = _names(
    """conversationid convid convoid conversationuuid dialogueid dialogid threadid chatid chatsessionid
    sessionid sessionuuid messagetreeid conversation thread chat session"""
)
MESSAGE_LISTS = _names(
    "conversation dialogue dialog chat transcript turns chathistory history contents input items data"
)
CONTENTS = _names(
    "content messagecontent messagetext text message body utterance value parts msg messagedata history"
)
ROLES = _names(
    """role from messagerole sendertype senderrole authorrole authortype speaker sender author actor
    isuser isbot direction messagetype type"""
)
TIMES = (
    *TIME_COLUMNS,
    *_names("createdon createddate createdtime datecreated insertedat startedat loggedat eventtime"),
    *_names("timestamputc createdatutc timestampms timeutc requesttime messagetime sent"),
    *_names("creationdate creationtime createdate senttime sentdate senton receivedat postedat messagedate"),
)
ORDERS = _names(
    """turnindex turnnumber turnno turnidx turn messageindex messagenumber messageorder seq sequence
    sequencenumber seqno order ordinal turnid index idx"""
)
# A message's keys that hold its text, its reasoning or its tool calls, and so are no columns of the user's.
PROTOCOL = frozenset(
    _names(
        """role from content contents value text parts refusal message utterance toolcalls functioncall
        annotations audio markdown reasoning reasoningcontent reasoningdetails thinking thinkingblocks
        additionalkwargs invalidtoolcalls providerspecificfields"""
    )
)


def folded(word: str) -> str:
    return unicodedata.normalize("NFKC", word).casefold()


@lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    """'Conversation ID', 'conversationId' and 'conversation_id' are one name."""
    return "".join(filter(str.isalnum, folded(name))) or name
