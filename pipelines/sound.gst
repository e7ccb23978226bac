# Takes the sound track of a camera whose sound is kept. Sound that cannot be decoded must not stop the video.
errorignore name=input ignore-notlinked=true convert-to=ok
! decodebin ! audioconvert ! audioresample
! audio/x-raw,rate=32000,channels=1
! avenc_aac bitrate=48000
! appsink name=output sync=false async=false enable-last-sample=false
