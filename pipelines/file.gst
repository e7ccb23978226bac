# A video file. momentd sets `location`.
filesrc name=source
