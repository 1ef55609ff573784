; Installs Pleat for one user. packaging/windows/installer defines VERSION, FILES, NAMES, REMOVALS, ICON and OUTPUT.
Target amd64-unicode
RequestExecutionLevel user
ManifestDPIAware true
SetCompressor /SOLID lzma

!include FileFunc.nsh
!include LogicLib.nsh
!include MUI2.nsh
!include nsDialogs.nsh
!include WinMessages.nsh
!include WinVer.nsh
!include WordFunc.nsh

!define USUAL_FOLDER "$LOCALAPPDATA\Programs\Pleat"
!define DATA "$LOCALAPPDATA\Pleat"
!define CTL '"$INSTDIR\pleatctl.exe" --data-directory "${DATA}"'
!define RUN_KEY "Software\Microsoft\Windows\CurrentVersion\Run"
!define UNINSTALL_KEY "Software\Microsoft\Windows\CurrentVersion\Uninstall\Pleat"
; The first whose programs can ask for UTF-8.
!define LEAST_BUILD 18362
!define NOT_INSTALLED 2
!define NOT_JOINED 3

Name Pleat
OutFile "${OUTPUT}"
InstallDir "${USUAL_FOLDER}"
InstallDirRegKey HKCU "${UNINSTALL_KEY}" InstallLocation
BrandingText "Pleat ${VERSION}"
!define MUI_ICON "${ICON}"
!define MUI_UNICON "${ICON}"

Var Lab
Var Fingerprint
Var Import
Var Purge
Var LabField
Var FingerprintField
Var Choice

Page custom ShowLabPage ReadLabPage
!insertmacro MUI_PAGE_INSTFILES
UninstPage custom un.ShowWorkPage un.ReadWorkPage
!insertmacro MUI_UNPAGE_INSTFILES
!insertmacro MUI_LANGUAGE English

; Gives VARIABLE what follows /NAME up to the next space. NSIS's own GetOptions would stop at a URL's slash.
!macro ReadSwitch NAME VARIABLE
  ${GetParameters} $0
  ${WordReplace} " $0 " '"' "" "+" $0
  ClearErrors
  ${WordFind} $0 " /${NAME}" "E+1}" $0
  ${If} ${Errors}
    StrCpy ${VARIABLE} ""
  ${Else}
    ${WordFind} "=$0" " " "+1" ${VARIABLE}
  ${EndIf}
!macroend

; Nobody sees a silent run, so the words also go to a file.
!macro Complain WORDS CODE
  FileOpen $1 "$TEMP\pleat-setup.log" w
  FileWriteUTF16LE /BOM $1 "${WORDS}$\r$\n"
  FileClose $1
  MessageBox MB_ICONEXCLAMATION "${WORDS}" /SD IDOK
  SetErrorLevel ${CODE}
!macroend

!macro AwaitEnd PROGRAM
  ${DoWhile} ${FileExists} "$INSTDIR\${PROGRAM}"
    ; A program that runs cannot be opened for writing.
    ClearErrors
    FileOpen $1 "$INSTDIR\${PROGRAM}" a
    ${IfNot} ${Errors}
      FileClose $1
      ${Break}
    ${EndIf}
    IntOp $2 $2 + 1
    ${If} $2 > 400
      !insertmacro Complain "$INSTDIR\${PROGRAM} is still running, so nothing was changed. End it, and try again." ${NOT_INSTALLED}
      Abort
    ${EndIf}
    Sleep 250
  ${Loop}
!macroend

; The cores save their checkpoints first.
!macro StopPleat
  ${If} ${FileExists} "$INSTDIR\pleatctl.exe"
    DetailPrint "Stopping Pleat"
    FindWindow $0 PleatTray
    SendMessage $0 ${WM_CLOSE} 0 0 /TIMEOUT=1000
    nsExec::Exec '${CTL} shutdown'
    Pop $0
    StrCpy $2 0
    !insertmacro AwaitEnd pleatd.exe
    !insertmacro AwaitEnd pleat-tray.exe
    !insertmacro AwaitEnd pleatctl.exe
  ${EndIf}
!macroend

Function .onInit
  Delete "$TEMP\pleat-setup.log"
  ${IfNot} ${AtLeastBuild} ${LEAST_BUILD}
    !insertmacro Complain "Pleat needs Windows 10 of May 2019, or later. Update Windows." ${NOT_INSTALLED}
    Quit
  ${EndIf}
  !insertmacro ReadSwitch LAB= $Lab
  !insertmacro ReadSwitch FINGERPRINT= $Fingerprint
  StrCpy $Lab $Lab "" 1
  StrCpy $Fingerprint $Fingerprint "" 1
  !insertmacro ReadSwitch NOIMPORT $Import
  ${If} $Import == ""
  ${AndIfNot} ${FileExists} "${DATA}\config.xml"
    StrCpy $Import ${BST_CHECKED}
  ${Else}
    StrCpy $Import ${BST_UNCHECKED}
  ${EndIf}
FunctionEnd

Function ShowLabPage
  !insertmacro MUI_HEADER_TEXT "Your lab" "Pleat is installed for you alone, and starts when you log on."
  nsDialogs::Create 1018
  Pop $0
  ${NSD_CreateLabel} 0 0 100% 10u "The lab's link or address. Leave it empty to keep your labs, or to join later."
  Pop $0
  ${NSD_CreateText} 0 12u 100% 13u $Lab
  Pop $LabField
  ${NSD_CreateLabel} 0 35u 100% 10u "Its fingerprint, unless the link holds it."
  Pop $0
  ${NSD_CreateText} 0 47u 100% 13u $Fingerprint
  Pop $FingerprintField
  ${NSD_CreateCheckBox} 0 72u 100% 12u "Use the name, team and passkey of FAHClient, if it is installed"
  Pop $Choice
  ${NSD_SetState} $Choice $Import
  nsDialogs::Show
FunctionEnd

Function ReadLabPage
  ${NSD_GetText} $LabField $Lab
  ${NSD_GetText} $FingerprintField $Fingerprint
  ${NSD_GetState} $Choice $Import
  ; What is pasted may come in quotes or with spaces, and must stay one argument.
  ${WordReplace} $Lab '"' "" "+" $Lab
  ${WordReplace} $Lab " " "" "+" $Lab
  ${WordReplace} $Fingerprint '"' "" "+" $Fingerprint
  ${WordReplace} $Fingerprint " " "" "+" $Fingerprint
FunctionEnd

Function Join
  StrCpy $0 '${CTL} join "$Lab"'
  ${If} $Fingerprint != ""
    StrCpy $0 '$0 --fingerprint "$Fingerprint"'
  ${EndIf}
  nsExec::ExecToStack $0
  Pop $0
  Pop $3
  ${If} $0 != 0
    !insertmacro Complain "Pleat is installed, but has not joined the lab. You can join from its dashboard.$\r$\n$\r$\n$3" ${NOT_JOINED}
  ${EndIf}
FunctionEnd

!macro RequireFree NAME
  ${If} ${FileExists} "$INSTDIR\${NAME}"
    StrCpy $3 "${NAME}"
  ${EndIf}
!macroend

; A second copy would leave the first one running, and files of the same names would be lost.
Function CheckFolder
  ReadRegStr $3 HKCU "${UNINSTALL_KEY}" InstallLocation
  ${If} $3 == $INSTDIR
    Return
  ${ElseIf} $3 != ""
  ${AndIf} ${FileExists} "$3\pleatd.exe"
    !insertmacro Complain "Pleat is installed in $3, so nothing was changed. Leave out /D, or remove Pleat first; your work stays." ${NOT_INSTALLED}
    Abort
  ${EndIf}
  StrCpy $3 ""
  ${If} $INSTDIR != "${USUAL_FOLDER}"
    !include "${NAMES}"
    !insertmacro RequireFree uninstall.exe
    !insertmacro RequireFree licences
  ${EndIf}
  ${If} $3 != ""
    !insertmacro Complain "$INSTDIR already holds $3, so nothing was changed. Choose an empty folder." ${NOT_INSTALLED}
    Abort
  ${EndIf}
FunctionEnd

Section
  Call CheckFolder
  !insertmacro StopPleat
  ClearErrors
  SetOutPath $INSTDIR
  File /r "${FILES}/*"
  WriteUninstaller "$INSTDIR\uninstall.exe"
  ${If} ${Errors}
    !insertmacro Complain "Some files could not be written in $INSTDIR. Close what uses them, or choose a folder of your own, and install again." ${NOT_INSTALLED}
    Abort
  ${EndIf}
  WriteRegStr HKCU "${RUN_KEY}" Pleat '"$INSTDIR\pleat-tray.exe"'
  WriteRegStr HKCU "${UNINSTALL_KEY}" DisplayName Pleat
  WriteRegStr HKCU "${UNINSTALL_KEY}" DisplayVersion "${VERSION}"
  WriteRegStr HKCU "${UNINSTALL_KEY}" DisplayIcon "$INSTDIR\pleat-tray.exe"
  WriteRegStr HKCU "${UNINSTALL_KEY}" InstallLocation $INSTDIR
  WriteRegStr HKCU "${UNINSTALL_KEY}" UninstallString '"$INSTDIR\uninstall.exe"'
  WriteRegStr HKCU "${UNINSTALL_KEY}" QuietUninstallString '"$INSTDIR\uninstall.exe" /S'
  WriteRegDWORD HKCU "${UNINSTALL_KEY}" NoModify 1
  WriteRegDWORD HKCU "${UNINSTALL_KEY}" NoRepair 1
  CreateShortcut "$SMPROGRAMS\Pleat.lnk" "$INSTDIR\pleat-tray.exe"
  CreateShortcut "$SMPROGRAMS\Pleat command prompt.lnk" "$SYSDIR\cmd.exe" "/k pleatctl status"

  CreateDirectory "${DATA}"
  ${If} $Import == ${BST_CHECKED}
    nsExec::ExecToLog '${CTL} import-fahclient'
    Pop $0
  ${EndIf}
  ${If} $Lab != ""
    Call Join
  ${EndIf}
  !insertmacro ReadSwitch NOSTART $1
  ${If} $1 == ""
    Exec '"$INSTDIR\pleat-tray.exe"'
  ${EndIf}
SectionEnd

Function un.onInit
  !insertmacro ReadSwitch PURGE $Purge
  ${If} $Purge != ""
    StrCpy $Purge ${BST_CHECKED}
  ${EndIf}
FunctionEnd

Function un.ShowWorkPage
  !insertmacro MUI_HEADER_TEXT "Remove Pleat" "Your work stays, unless you choose otherwise."
  nsDialogs::Create 1018
  Pop $0
  ${NSD_CreateCheckBox} 0 0 100% 24u "Also delete the unfinished units, the unsent results, the settings and the key in ${DATA}"
  Pop $Choice
  ${NSD_SetState} $Choice $Purge
  nsDialogs::Show
FunctionEnd

Function un.ReadWorkPage
  ${NSD_GetState} $Choice $Purge
FunctionEnd

Section Uninstall
  !insertmacro StopPleat
  DeleteRegValue HKCU "${RUN_KEY}" Pleat
  DeleteRegKey HKCU "${UNINSTALL_KEY}"
  Delete "$SMPROGRAMS\Pleat.lnk"
  Delete "$SMPROGRAMS\Pleat command prompt.lnk"
  SetOutPath $LOCALAPPDATA
  ; File by file, since the folder may be one that holds other things too.
  !include "${REMOVALS}"
  Delete "$INSTDIR\uninstall.exe"
  RMDir $INSTDIR
  ${If} $Purge == ${BST_CHECKED}
    ; Unlike RMDir /r, this follows no junction that a core may have left.
    nsExec::Exec '"$SYSDIR\cmd.exe" /c rmdir /s /q Pleat'
    Pop $0
    RMDir "${DATA}"
  ${EndIf}
SectionEnd
